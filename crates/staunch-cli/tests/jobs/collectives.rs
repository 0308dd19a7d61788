//! Every collective, against what plain loops give.

use std::ops::Range;
use std::panic::resume_unwind;

use staunch::{Communicator, Error, Op, scope};

use crate::harness::{run, scaled};
use crate::rank::*;

/// Calls a collective in its blocking form, or starts it in a scope.
macro_rules! either {
    ($blocks:expr, $comm:ident.$call:ident / $start:ident($($argument:expr),*)) => {
        if $blocks {
            $comm.$call($($argument),*).unwrap()
        } else {
            scope(|scope| $comm.$start(scope, $($argument),*).map(drop)).unwrap()
        }
    };
}

/// Runs `check` with each form, and with blocks that choose each algorithm.
fn with_every_shape(check: fn(&Communicator, bool, usize)) {
    let sizes = [2, 3, 5, 8, 4, 1, 7];
    run(&sizes[..scaled(sizes.len()).max(3).min(sizes.len())], |job| {
        for len in [0, 8, 1000, 8 * KIB + 8, scaled(160 * KIB).max(72 * KIB) / 8 * 8] {
            for blocks in [true, false] {
                check(&job.world(), blocks, len);
            }
        }
        assert_eq!(counter(job, "engine.requests_held"), 0);
    });
}

/// Blocks of the given lengths, in reverse order and with gaps, and the room that they need.
fn layout(lens: impl DoubleEndedIterator<Item = usize>) -> (Vec<Range<usize>>, usize) {
    let mut end = 0;
    let place = |len| {
        end += 3 + len;
        end - len..end
    };
    let mut blocks: Vec<_> = lens.rev().map(place).collect();
    blocks.reverse();
    (blocks, end)
}

fn laid_out((blocks, room): &(Vec<Range<usize>>, usize), seed: impl Fn(usize) -> usize) -> Vec<u8> {
    let mut bytes = vec![0; *room];
    for (rank, block) in blocks.iter().enumerate() {
        bytes[block.clone()].copy_from_slice(&pattern(seed(rank), block.len()));
    }
    bytes
}

#[test]
fn equal_blocks_move() {
    with_every_shape(|comm, blocks, len| {
        let (me, size) = (comm.rank(), comm.size());
        let each = |seed: &dyn Fn(usize) -> usize| {
            (0..size).map(|rank| pattern(seed(rank), len)).collect::<Vec<_>>().concat()
        };
        let (own, all) = (pattern(me, len), each(&|rank| rank));
        for root in [0, size - 1] {
            let mut output = pattern(me, len * size);
            either!(blocks, comm.broadcast / start_broadcast(&mut output, root));
            assert_pattern(&output, root);

            let mut output = vec![0; if me == root { len * size } else { 0 }];
            either!(blocks, comm.gather / start_gather(&own, &mut output, root));
            assert!(me != root || output == all);

            let (input, mut output) = (output, vec![0; len]);
            either!(blocks, comm.scatter / start_scatter(&input, &mut output, root));
            assert!(output == own);
        }
        let mut output = vec![0; len * size];
        either!(blocks, comm.allgather / start_allgather(&own, &mut output));
        assert!(output == all);

        let input = each(&|to| me * size + to);
        either!(blocks, comm.alltoall / start_alltoall(&input, &mut output));
        assert!(output == each(&|from| from * size + me));
        assert!(comm.start_broadcast_owned(own, size / 2).into_buffer() == pattern(size / 2, len));
    });
}

#[test]
fn varying_blocks_move() {
    with_every_shape(|comm, blocks, len| {
        let (me, size, root) = (comm.rank(), comm.size(), comm.size() / 2);
        let len_of = |seed: usize| [len, len / 3, 0][seed % 3];
        let plan = layout((0..size).map(len_of));
        let (own, all) = (pattern(me, len_of(me)), laid_out(&plan, |rank| rank));

        let mut output = vec![0; all.len()];
        either!(
            blocks,
            comm.allgather_varying / start_allgather_varying(&own, &mut output, &plan.0)
        );
        assert!(output == all);

        let (places, room) = if me == root { (&plan.0[..], plan.1) } else { (&[][..], 0) };
        let mut output = vec![0; room];
        either!(
            blocks,
            comm.gather_varying / start_gather_varying(&own, &mut output, places, root)
        );
        assert!(me != root || output == all);

        let (input, mut back) = (output, vec![0; own.len()]);
        either!(
            blocks,
            comm.scatter_varying / start_scatter_varying(&input, &mut back, places, root)
        );
        assert!(back == own);

        let sends = layout((0..size).map(|to| len_of(me + 2 * to)));
        let receives = layout((0..size).map(|from| len_of(from + 2 * me)));
        let (input, mut output) = (laid_out(&sends, |to| me * size + to), vec![0; receives.1]);
        let (to, from) = (&sends.0, &receives.0);
        either!(
            blocks,
            comm.alltoall_varying / start_alltoall_varying(&input, &mut output, to, from)
        );
        assert!(output == laid_out(&receives, |from| from * size + me));
    });
}

/// Composes two maps `x -> ax + b`, each with `a` in its high half. The order matters.
fn compose(first: u64, second: u64) -> u64 {
    let (a, b, c, d) = ((first >> 32) as u32, first as u32, (second >> 32) as u32, second as u32);
    u64::from(a.wrapping_mul(c)) << 32 | u64::from(b.wrapping_mul(c).wrapping_add(d))
}

fn check_reductions(
    comm: &Communicator,
    blocks: bool,
    len: usize,
    op: Op<u64>,
    by: fn(u64, u64) -> u64,
) {
    let (me, size, count) = (comm.rank(), comm.size(), len / 8);
    // The values repeat with a prime period, so that the model is cheap.
    let value = |rank: usize, at: u64| (2 * (rank as u64 + at) + 3) << 32 | (rank as u64 * 77 + at);
    let over = |ranks: Range<usize>| {
        let element = |at| ranks.clone().map(|rank| value(rank, at)).reduce(by).unwrap_or(0);
        let mut all = (0..61).map(element).collect::<Vec<_>>().repeat(count * size / 61 + 1);
        all.truncate(count * size);
        all
    };
    let (whole_input, whole_total) = (over(me..me + 1), over(0..size));
    let (input, total) = (&whole_input[..count], &whole_total[..count]);

    let mut output = vec![0; count];
    either!(blocks, comm.exclusive_scan / start_exclusive_scan(input, &mut output, op.clone()));
    assert!(output == over(0..me)[..count]);
    either!(blocks, comm.scan / start_scan(input, &mut output, op.clone()));
    assert!(output == over(0..me + 1)[..count]);
    for root in [0, size / 2] {
        let mut output = vec![0; if me == root { count } else { 0 }];
        either!(blocks, comm.reduce / start_reduce(input, &mut output, op.clone(), root));
        assert!(me != root || output == total);
    }
    let mut output = vec![0; count];
    either!(blocks, comm.allreduce / start_allreduce(input, &mut output, op.clone()));
    assert!(output == total);
    let mut data = input.to_vec();
    either!(blocks, comm.allreduce_in_place / start_allreduce_in_place(&mut data, op.clone()));
    assert!(data == total);

    let input = &whole_input;
    either!(blocks, comm.reduce_scatter / start_reduce_scatter(input, &mut output, op.clone()));
    assert!(output == whole_total[me * count..][..count]);
    let counts: Vec<_> = (0..size).map(|rank| [count / 2, count, 0][rank % 3]).collect();
    let (input, mut part) = (&input[..counts.iter().sum()], vec![0; counts[me]]);
    either!(
        blocks,
        comm.reduce_scatter_varying / start_reduce_scatter_varying(input, &mut part, op, &counts)
    );
    assert!(part == whole_total[counts[..me].iter().sum()..][..counts[me]]);
}

#[test]
fn predefined_operations_reduce() {
    with_every_shape(|comm, blocks, len| {
        check_reductions(comm, blocks, len, Op::sum(), u64::wrapping_add);
    });
}

#[test]
fn a_custom_operation_reduces_in_rank_order() {
    with_every_shape(|comm, blocks, len| {
        // The program's code is slow without optimisation, so one form does for the longest.
        if blocks || len < 64 * KIB {
            check_reductions(comm, blocks, len.min(66 * KIB), Op::custom(compose), compose);
        }
    });
}

#[test]
fn every_rank_gets_the_same_bits_of_a_long_sum() {
    run(&[2, 5], |job| {
        let world = job.world();
        for count in [1, 999, huge() / 32] {
            let own = vec![0.1 * 7_f64.powi(world.rank() as i32); count];
            let sum = world.start_allreduce_owned(own, Op::sum()).into_buffer();
            let mut first = sum.clone();
            world.broadcast(&mut first, 0).unwrap();
            let exact = (7_f64.powi(world.size() as i32) - 1.0) / 60.0;
            assert!(sum == first && sum.iter().all(|sum| (sum - exact).abs() < 1e-9));
        }
    });
}

#[test]
fn no_rank_leaves_a_barrier_before_all_have_entered() {
    run(&[2, 5], |job| {
        let world = job.world();
        for round in 0..scaled(100).max(2) {
            mark(&format!("{round} {}", world.rank()));
            if round % 2 == 0 { world.barrier() } else { world.start_barrier().wait() }.unwrap();
            assert!((0..world.size()).all(|rank| is_marked(&format!("{round} {rank}"))));
        }
    });
}

#[test]
fn collectives_overlap_and_can_be_awaited_in_any_order() {
    run(&[2, 5], |job| {
        let world = job.world();
        let count = |at: usize| [1, LONG / 8, 300][at % 3];
        let start = |at| (at, world.start_allreduce_owned(vec![at; count(at)], Op::sum()));
        let mut started: Vec<_> = (0..scaled(60).max(6)).map(start).collect();
        fastrand::shuffle(&mut started);
        for (at, request) in started {
            assert!(request.into_buffer() == vec![at * world.size(); count(at)]);
        }
    });
}

/// Checks that `op`, which panics on rank 1, ends a collective there and hangs no one.
fn check_abandonment(world: &Communicator, op: Op<u64>) {
    for count in [1, LONG / 8] {
        let comm = world.duplicate().unwrap();
        let mut data = vec![1; count];
        let result = comm.scan(&data.clone(), &mut data, op.clone());
        match result {
            Ok(()) => assert!(comm.rank() != 1 && data == vec![comm.rank() as u64 + 1; count]),
            Err(error) => assert!(matches!(error, Error::Abandoned { rank: 1, .. }), "{error}"),
        }
        assert!(matches!(comm.barrier(), Err(Error::Abandoned { rank: 1, .. })));
        assert_works(&comm.shrink().unwrap());
    }
}

#[test]
fn an_operation_that_panics_abandons_its_collective() {
    run(&[2, 3], |job| {
        let panics = job.world().rank() == 1;
        let op = Op::custom(move |a, b| if panics { resume_unwind(Box::new(())) } else { a + b });
        check_abandonment(&job.world(), op);
    });
}

#[test]
fn a_panic_whose_payload_panics_too_does_not_unwind_the_call() {
    struct Payload;
    impl Drop for Payload {
        fn drop(&mut self) {
            resume_unwind(Box::new(Self));
        }
    }
    run(&[2], |job| {
        let panics = job.world().rank() == 1;
        let combine = move |a, b| if panics { resume_unwind(Box::new(Payload)) } else { a + b };
        check_abandonment(&job.world(), Op::custom(combine));
    });
}

#[test]
fn lengths_that_disagree_are_an_error_and_never_a_wrong_result() {
    run(&[2, 3, 5], |job| {
        let world = job.world();
        for (usual, odd) in [(2, 3), (2, 1), (2, 9 * KIB), (LONG, LONG + 1)] {
            for odd_rank in [0, world.size() - 1] {
                let comm = world.duplicate().unwrap();
                let mut data = vec![1_u8; if comm.rank() == odd_rank { odd } else { usual }];
                let result = comm.allreduce_in_place(&mut data, Op::sum());
                let is_found = matches!(result, Err(Error::Mismatched { .. }));
                assert!(is_found, "{usual} and {odd} on rank {odd_rank}: {result:?}");
                world.barrier().unwrap();
            }
        }
    });
}
