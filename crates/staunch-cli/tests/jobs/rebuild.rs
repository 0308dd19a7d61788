//! Replacing the dead.

use std::path::Path;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use staunch::{Capability, Communicator, Error, ErrorRange, Job, Level, MessageMode, Op, Policy};

use crate::harness::{Outcome, Program, checked, marker, scaled, setting};
use crate::rank::*;

/// This process's number in the job, which a new process cannot read from its environment.
fn job_rank(comm: &Communicator) -> usize {
    members(comm)[comm.rank()]
}

#[track_caller]
fn assert_members(comm: &Communicator, expected: &[usize]) {
    let mut all = vec![0; comm.size()];
    comm.allgather(&[job_rank(comm)], &mut all).unwrap();
    assert_eq!((&all[..], &members(comm)[..]), (expected, expected));
}

/// Has `victims` die once every member has come this far, and waits until that is known here.
fn lose_all(comm: &Communicator, victims: &[usize]) {
    let name = |job_rank| format!("losing {victims:?} of {:?}: {job_rank}", members(comm));
    mark(&name(job_rank(comm)));
    members(comm).into_iter().for_each(|job_rank| compute_until(&name(job_rank)));
    if victims.contains(&comm.rank()) {
        die();
    }
    wait_until(|| victims.iter().all(|victim| comm.failed().contains(victim)));
}

#[track_caller]
fn expect_deaths(outcome: &Outcome, victims: impl IntoIterator<Item = usize>, passed: usize) {
    let line = |rank| format!("rank {rank} was killed by SIGKILL");
    outcome.expect(0, &Vec::from_iter(victims.into_iter().map(line))).expect_passed(passed);
}

/// Joins the job, having left this process's id where [`signal`] finds it.
fn join(level: Level) -> Job {
    mark(&format!("process {}", number()));
    checked(staunch::init_ft(level))
}

fn pid_of(job_rank: usize) -> Pid {
    Pid::from_raw(marker(format!("process {job_rank}").as_ref()).unwrap()).unwrap()
}

fn signal(job_rank: usize, signal: Signal) {
    kill_process(pid_of(job_rank), signal).unwrap();
}

#[test]
fn spares_are_outside_the_world_and_leave_with_the_job() {
    let program = Program::new(|job| {
        let world = job.world();
        assert_eq!(job.replaces(), None);
        assert!(job.supports(Capability::Replace) && world.supports(Capability::Replace));
        assert_members(&world, &[0, 1, 2]);
        assert_members(&world.rebuild().unwrap(), &[0, 1, 2]);
    });
    let program = program.with("STAUNCH_SPARES", 2);
    expect_deaths(&program.run(5), [], 3);
    expect_deaths(&program.on_hosts_of(2).run(5), [], 3);
}

/// Every rank is replaced, and then some of the replacements. Each has the next number.
fn run_generations(job: &Job) {
    const VICTIMS: [&[usize]; 5] = [&[0], &[1, 3], &[0], &[2], &[0, 1, 2]];
    let policy = Policy::default().with_mode(MessageMode::Reset);
    let (mut world, mut expected, mut next) = (job.world(), vec![0, 1, 2, 3], 4..);
    let me = job_rank(&world);
    if job.replaces().is_none() {
        world = copy_with(&world, policy);
    }
    for victims in VICTIMS {
        if expected.contains(&me) {
            lose_all(&world, victims);
            world.revoke();
            world = world.rebuild().unwrap();
        }
        for &victim in victims {
            let predecessor = std::mem::replace(&mut expected[victim], next.next().unwrap());
            if expected[victim] == me {
                assert_eq!((job.replaces(), world.rank()), (Some(predecessor), victim));
            }
        }
        if expected.contains(&me) {
            assert_members(&world, &expected);
            assert_eq!(world.policy(), policy);
        }
    }
}

const DEAD_GENERATIONS: [usize; 8] = [0, 1, 2, 3, 4, 5, 7, 8];

#[test]
fn spares_take_the_places_of_the_dead_until_no_original_is_left() {
    let program = Program::new(run_generations).with("STAUNCH_SPARES", 9);
    expect_deaths(&program.run(13), DEAD_GENERATIONS, 4);
    expect_deaths(&program.on_hosts_of(3).run(13), DEAD_GENERATIONS, 4);
}

#[test]
fn new_processes_do_so_too_but_only_once_the_spares_are_gone() {
    let program = Program::new(run_generations);
    expect_deaths(&program.run(4), DEAD_GENERATIONS, 4);
    let program = program.with("STAUNCH_SPARES", 2).with("STAUNCH_RESPAWN", "on");
    expect_deaths(&program.on_hosts_of(2).run(6), DEAD_GENERATIONS, 4);
}

#[test]
fn no_process_is_started_where_that_is_turned_off() {
    let program = Program::new(|job| {
        assert!(!job.supports(Capability::Replace));
        lose_all(&job.world(), &[0]);
        assert_eq!(job.world().rebuild().err(), Some(Error::OutOfSpares));
    });
    expect_deaths(&program.with("STAUNCH_RESPAWN", "off").run(3), [0], 2);
}

#[test]
fn a_new_process_that_dies_in_starting_is_tried_again_but_not_for_ever() {
    let program = Program::bare(|| {
        let start = (0..).find(|it| !is_marked(&format!("start {it} of {}", number()))).unwrap();
        mark(&format!("start {start} of {}", number()));
        if (1..=setting("FAILURES").unwrap()).contains(&start) {
            die();
        }
        let job = checked(staunch::init());
        let mut world = Ok(job.world());
        if job.replaces().is_none() {
            lose_all(&job.world(), &[1]);
            world = job.world().rebuild();
        }
        match setting("FAILURES") {
            Some(2) => assert_members(&world.unwrap(), &[0, 4]),
            _ => assert_eq!(world.err(), Some(Error::OutOfSpares)),
        }
        job.finalize().unwrap();
    });
    expect_deaths(&program.with("FAILURES", 2).run(2), 1..4, 2);
    expect_deaths(&program.with("FAILURES", 100).run(2), 1..10, 1);
}

#[test]
fn a_new_process_that_hangs_in_starting_is_killed_at_its_deadline() {
    let program = Program::bare(|| {
        if is_marked("rebuilding") {
            compute_for_ever();
        }
        let job = checked(staunch::init());
        lose_all(&job.world(), &[1]);
        mark("rebuilding");
        assert_eq!(job.world().rebuild().err(), Some(Error::OutOfSpares));
        assert_members(&job.world().shrink().unwrap(), &[0]);
        job.finalize().unwrap();
    });
    let late =
        |rank| format!("killing rank {rank}: start-up took over 100ms (STAUNCH_SPAWN_DEADLINE)");
    let lines = Vec::from_iter((2..10).map(late).chain(["rank 1 was killed by SIGKILL".into()]));
    program.with("STAUNCH_SPAWN_DEADLINE", "100ms").run(2).expect(0, &lines).expect_passed(1);
}

#[test]
fn a_new_process_takes_only_the_place_that_it_was_started_for() {
    let program = Program::bare(|| {
        let is_new = is_marked(&format!("process {}", number()));
        // The first that is started for rank 2 makes a lower blank before it joins.
        if is_new && !is_marked("second death") {
            mark("second death");
            signal(1, Signal::KILL);
            wait_until(|| !Path::new(&format!("/proc/{}", pid_of(1))).exists());
        }
        let job = if is_new { checked(staunch::init()) } else { join(Level::Return) };
        let mut world = job.world();
        if !is_new {
            lose_all(&world, &[2]);
            world = world.rebuild().unwrap();
        }
        while world.agree(1).unwrap().into_result().is_err() {
            world = world.rebuild().unwrap();
        }
        assert_eq!(world.rank(), number());
        job.finalize().unwrap();
    });
    expect_deaths(&program.run(3), [1, 2], 3);
}

#[test]
fn too_few_spares_are_an_error_that_takes_none_and_leaves_shrink() {
    let program = Program::new(|job| {
        let mut world = job.world();
        if job.replaces().is_none() {
            lose_all(&world, &[0, 2]);
            for _ in 0..2 {
                assert_eq!(world.rebuild().err(), Some(Error::OutOfSpares));
            }
            assert!(!world.is_revoked() && world.supports(Capability::Replace));
            world = world.shrink().unwrap();
            lose_all(&world, &[1]);
            world = world.rebuild().unwrap();
        }
        assert_members(&world, &[1, 4]);
        assert!(!world.supports(Capability::Replace));
    });
    expect_deaths(&program.with("STAUNCH_SPARES", 1).run(5), [0, 2, 3], 2);
}

#[test]
fn teams_that_rebuild_at_once_never_share_a_spare() {
    let program = Program::new(|job| {
        let mut team = job.world();
        if job.replaces().is_none() {
            team = team.split(Some(number() as u32 / 2), 0).unwrap().unwrap();
            lose_all(&job.world(), &[0, 2, 4]);
            match team.rebuild() {
                Ok(rebuilt) => team = rebuilt,
                Err(Error::OutOfSpares) => return mark("refused"),
                Err(error) => panic!("{error}"),
            }
        }
        let [spare, survivor] = members(&team)[..] else { panic!("{team:?}") };
        assert_members(&team, &[spare, survivor]);
        // A mark can be made only once.
        mark(&format!("spare {spare} is known to rank {}", team.rank()));
        assert!(job.replaces().is_none_or(|predecessor| predecessor == survivor - 1));
        compute_until("refused");
    });
    expect_deaths(&program.with("STAUNCH_SPARES", 2).run(8), [0, 2, 4], 5);
}

#[test]
fn a_member_that_has_finalized_is_replaced() {
    let program = Program::new(|job| match (job.replaces(), number()) {
        (None, 0) => {}
        (None, _) => assert_members(&job.world().rebuild().unwrap(), &[2, 1]),
        _ => assert_members(&job.world(), &[2, 1]),
    });
    expect_deaths(&program.with("STAUNCH_SPARES", 1).run(3), [], 3);
}

#[test]
fn a_dead_spare_revokes_nothing_and_is_passed_over() {
    let program = Program::bare(|| {
        let job = join(Level::Interactive);
        let mut world = job.world();
        if job.replaces().is_none() {
            world = copy_with(&world, Policy::default().with_error_range(ErrorRange::Global));
            if number() == 0 {
                signal(2, Signal::KILL);
            }
            assert_eq!(job.events().unwrap().wait(Duration::MAX).unwrap().job_rank, Some(2));
            assert_members(&world, &[0, 1]);
            lose_all(&world, &[1]);
            world = world.rebuild().unwrap();
        }
        assert_members(&world, &[0, 3]);
        job.finalize().unwrap();
    });
    expect_deaths(&program.with("STAUNCH_SPARES", 2).run(4), [1, 2], 2);
}

#[test]
fn at_fatal_a_spare_may_die_and_none_is_taken() {
    let program = Program::bare(|| {
        let job = join(Level::Fatal);
        let world = job.world();
        assert!(!job.supports(Capability::Replace));
        if number() == 0 {
            signal(2, Signal::KILL);
            wait_until(|| !Path::new(&format!("/proc/{}", pid_of(2))).exists());
        }
        assert_members(&world, &[0, 1]);
        if number() == 0 {
            assert_eq!(world.rebuild().err(), Some(Error::OutOfSpares));
        }
        job.finalize().unwrap();
    });
    expect_deaths(&program.with("STAUNCH_SPARES", 2).run(4), [2], 2);
}

#[test]
fn a_spare_ignores_the_users_signals_only_while_it_waits() {
    let ignores = |job_rank| {
        let status = std::fs::read_to_string(format!("/proc/{}/status", pid_of(job_rank))).unwrap();
        let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:")).unwrap();
        u64::from_str_radix(mask.trim(), 16).unwrap() >> (Signal::USR1.as_raw() - 1) & 1 == 1
    };
    let program = Program::bare(|| {
        let job = join(Level::Return);
        let mut world = job.world();
        if job.replaces().is_none() {
            wait_until(|| ignores(2));
            signal(2, Signal::USR1);
            lose_all(&world, &[1]);
            world = world.rebuild().unwrap();
        }
        assert_members(&world, &[0, 2]);
        assert!(!ignores(number()));
        job.finalize().unwrap();
    });
    expect_deaths(&program.with("STAUNCH_SPARES", 1).run(3), [1], 2);
}

#[test]
fn spares_do_not_hide_how_a_job_ended() {
    let program = Program::new(|job| match &*setting::<String>("ENDING").unwrap() {
        "deaths" => lose_all(&job.world(), &[0, 1]),
        "world" if number() == 0 => job.world().abort(7),
        "copy" => {
            let copy = job.world().shrink().unwrap();
            meet("copied", 0..2);
            if number() == 0 {
                copy.abort(7);
            }
            compute_for_ever()
        }
        _ => compute_for_ever(),
    });
    let run = |ending| program.with("STAUNCH_SPARES", 2).with("ENDING", ending).run(4);
    run("world").expect(7, &["rank 0 aborted the job with code 7"]).expect_passed(0);
    let killed = ["rank 0 was killed by SIGKILL", "rank 1 was killed by SIGKILL"];
    run("deaths").expect(137, &killed).expect_passed(0);
    let outcome = run("copy");
    assert_eq!(outcome.expect_passed(0).status, Some(7), "{outcome}");
}

#[test]
fn the_death_of_an_idle_spare_is_not_the_status_of_a_job_whose_ranks_all_die() {
    let program = Program::bare(|| {
        let job = join(Level::Return);
        meet("started", 0..2);
        if number() == 0 {
            signal(2, Signal::TERM);
            wait_until(|| !Path::new(&format!("/proc/{}", pid_of(2))).exists());
        }
        lose_all(&job.world(), &[0, 1]);
    });
    let killed = |(rank, signal)| format!("rank {rank} was killed by {signal}");
    let lines = [(0, "SIGKILL"), (1, "SIGKILL"), (2, "SIGTERM")].map(killed);
    program.with("STAUNCH_SPARES", 1).run(3).expect(137, &lines).expect_passed(0);
}

#[test]
fn bad_settings_are_refused() {
    let program = Program::bare(|| {
        let error = staunch::init().unwrap_err().to_string();
        assert!(error.contains(&setting::<String>("WRONG").unwrap()), "{error}");
        mark("refused");
    });
    let (spares, respawn) = ("STAUNCH_SPARES", "STAUNCH_RESPAWN");
    for (name, value) in [(spares, "1"), (spares, "-1"), (spares, "many"), (respawn, "often")] {
        program
            .with(name, value)
            .with("WRONG", format!("{name} is `{value}`"))
            .start(1)
            .marked("refused");
    }
}

/// Rebuilds without a pause, so that kills fall at any moment of one. Each time that the members
/// find themselves whole, rank 0 marks their process ids under the number of the test's next burst.
fn weather_storm(job: &Job) {
    let mut world = job.world();
    loop {
        let mut pids = vec![0; world.size()];
        let mut burst = [(0..).find(|it| !is_marked(&format!("killed {it}"))).unwrap_or(0_u32)];
        let gathered = world.allreduce_in_place(&mut burst, Op::min());
        let gathered = gathered.and_then(|()| world.allgather(&[std::process::id()], &mut pids));
        match gathered {
            Ok(()) if world.rank() == 0 => {
                for (rank, pid) in pids.iter().enumerate() {
                    _ = std::os::unix::fs::symlink(pid.to_string(), format!("{} {rank}", burst[0]));
                }
            }
            Ok(()) => {}
            Err(ref error) if error.is_fault() => world.revoke(),
            Err(error) => panic!("{error}"),
        }
        if world.agree((gathered.is_ok() && is_marked("calm")).into()).unwrap().into_result()
            == Ok(1)
        {
            return;
        }
        world = world.rebuild().unwrap();
    }
}

/// Kills three of five ranks in quick succession, so many times.
fn raise_storm(program: &Program, processes: usize, bursts: usize) {
    let mut job = program.start(processes);
    for burst in 0..bursts {
        let mut pids = Vec::from_iter((0..5).map(|rank| job.marked(&format!("{burst} {rank}"))));
        // Rank 0 leads, so it is first more often than the others.
        let first = fastrand::usize(..2);
        fastrand::shuffle(&mut pids[first..]);
        for &pid in &pids[..3] {
            kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL).unwrap();
            std::thread::sleep(Duration::from_micros(fastrand::u64(..3000)));
        }
        let is_there = |pid| Path::new(&format!("/proc/{pid}")).exists();
        wait_until(|| !pids[..3].iter().any(is_there));
        job.mark(&format!("killed {burst}"));
    }
    job.marked(&format!("{bursts} 4"));
    job.mark("calm");
    let outcome = job.finish();
    let deaths = outcome.expect_passed(5).said().len();
    assert_eq!((outcome.status, deaths), (Some(0), 3 * bursts), "{outcome}");
}

#[test]
fn spares_replace_ranks_that_are_killed_at_any_moment() {
    let (program, bursts) = (Program::new(weather_storm), scaled(4));
    raise_storm(&program.with("STAUNCH_SPARES", 3 * bursts), 5 + 3 * bursts, bursts);
}

#[test]
fn new_processes_replace_ranks_that_are_killed_at_any_moment() {
    raise_storm(&Program::new(weather_storm), 5, scaled(4));
}
