//! Three ranks that check the Rust API through a partition and a failed link.
//!
//! `cluster-tests/notices` runs it, and does to the network what all three ask for in a line.

use std::time::Duration;

use staunch::{
    Communicator, CompletionQueue, Error, ErrorClass, Event, EventKind, Events, Level, Notices,
    PeerState, Request, Result,
};

const ISLANDER: usize = 2;

fn next(events: &Events, kind: EventKind, on: &Communicator) -> Event {
    let event = events.wait(Duration::MAX).expect("the wait has no end");
    eprintln!("rank {}: {event}", on.rank());
    assert_eq!((event.kind, event.communicator), (kind, Some(on.id())));
    event
}

#[track_caller]
fn assert_fault<T>(result: Result<T>, class: ErrorClass, rank: usize) {
    let error = result.err().expect("it fails");
    assert_eq!((error.class(), error.rank(), error.is_fault()), (Some(class), Some(rank), true));
}

fn partition(world: &Communicator, events: &Events) -> Result<()> {
    use ErrorClass::{Network, NetworkPending};
    let (me, comm) = (world.rank(), world.duplicate()?);
    let told = Notices::PARTITION_EARLY | Notices::PARTITION_REPAIR_ALL;
    comm.set_notices(told | Notices::PARTITION_ON_USE)?;
    let far = if me == ISLANDER { 0 } else { ISLANDER };
    // The other side sends these after the repair.
    let mut owned = comm.start_receive_owned(vec![0_u32], far, 0);
    let queue = CompletionQueue::new();
    queue.add(comm.start_receive_owned(vec![0_u32], far, 1), 1);
    let mut borrowed = [0_u32];
    world.barrier()?;

    staunch::scope(|scope| {
        let mut requests = [comm.start_receive(scope, &mut borrowed, far, 2)?];
        println!("take the link of rank 2 down");
        assert_eq!(next(events, EventKind::Partition, &comm).job_rank, Some(far));
        assert_eq!(comm.peer_state(far)?, PeerState::Unreachable);
        assert_fault(owned.wait(), NetworkPending, far);
        assert_fault(owned.test(), NetworkPending, far);
        assert_fault(queue.wait(), NetworkPending, far);
        assert_fault(requests[0].wait(), NetworkPending, far);
        assert_fault(requests[0].test(), NetworkPending, far);
        assert_fault(
            Request::wait_any(&mut requests).expect("it is active").1,
            NetworkPending,
            far,
        );

        assert_fault(comm.send(&[0_u32], far, 0), Network, far);
        assert_fault(comm.start_send_owned(vec![0_u32], far, 0).wait(), Network, far);
        assert_fault(comm.send_receive(&[0_u32], me, &mut [0], far, 3), Network, far);
        assert_fault(comm.send_receive(&[0_u32], far, &mut [0], me, 3), Network, far);
        assert_eq!(comm.send_receive(&[7_u32], me, &mut [0; 2], me, 3)?.bytes, 4);
        assert!(comm.try_probe(None, 3)?.is_none());
        assert_fault(comm.recover_channel(far), Network, far);
        assert_eq!(comm.barrier().map_err(|error| error.class()), Err(Some(Network)));

        // Meanwhile `into_buffer` and the end of the scope wait, whatever the notices.
        let (comm, events) = (comm.clone(), events.clone());
        let repair = std::thread::spawn(move || -> Result<()> {
            println!("bring it up");
            next(&events, EventKind::PartitionRepaired, &comm);
            assert_eq!(comm.peer_state(far)?, PeerState::Reachable);
            assert!(matches!(comm.send(&[0_u32], far, 0), Err(Error::Network { .. })));
            for rank in (0..3).filter(|&rank| (rank == ISLANDER) != (me == ISLANDER)) {
                comm.recover_channel(rank)?;
                if me != 1 {
                    (0..3).try_for_each(|tag| comm.send(&[10 + tag], rank, tag))?;
                }
            }
            Ok(())
        });
        if me == ISLANDER {
            assert_eq!(owned.into_buffer(), [10]);
        }
        Ok(repair)
    })?
    .join()
    .expect("its checks hold")?;
    assert_eq!(borrowed, [12]);
    assert_eq!(queue.wait()?.map(|done| done.buffer), Some(vec![11]));
    comm.recover()?;
    comm.barrier()
}

fn link(world: &Communicator, events: &Events) -> Result<()> {
    let me = world.rank();
    world.set_notices(Notices::LINK_EARLY | Notices::LINK_REPAIR_DESIGNATED)?;
    world.set_designated(me == 0);
    println!("cut rank 1 from rank 2");
    if me != 0 {
        let event = next(events, EventKind::LinkFailed, world);
        assert_eq!((event.job_rank, event.other_job_rank), (Some(3 - me), Some(me)));
    }
    world.barrier()?;
    println!("mend that");
    if me == 0 {
        let event = next(events, EventKind::LinkRepaired, world);
        assert_eq!((event.job_rank, event.other_job_rank, event.rail), (Some(1), Some(2), None));
    }
    world.barrier()
}

fn main() -> Result<()> {
    let job = staunch::init_ft(Level::Interactive)?;
    let (world, events) = (job.world(), job.events()?);
    // The others would survive a rank that only panicked.
    let (report, all) = (std::panic::take_hook(), world.clone());
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        all.abort(99);
    }));
    partition(&world, &events).expect("the partition is survived");
    link(&world, &events).expect("the link's failure is masked");
    assert_eq!(events.poll(), None);
    println!("all is well");
    job.finalize()
}
