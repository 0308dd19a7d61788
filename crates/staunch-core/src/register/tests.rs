use super::*;

fn set<const N: usize>(peers: [Peer; N]) -> RankSet {
    peers.into_iter().collect()
}

fn grow(register: &mut Register, asker: Peer, count: u32) -> Range<Peer> {
    let cohort = register.enrol(asker, count).unwrap();
    register.admit(cohort.start);
    cohort
}

#[test]
fn a_job_that_does_not_grow_is_told_nothing() {
    let mut register = Register::new(3, 3);
    register.end(1, Ending::Died(None));
    assert!(register.ratify(0, 0, &set([1, 2])));
    assert_eq!((register.take_rings(), register.read(0, 0)), (vec![], None));
}

#[test]
fn a_newcomer_reads_all_and_the_others_what_is_new() {
    let mut register = Register::new(3, 3);
    (0..3).for_each(|peer| register.place(peer, Place { host: peer, seat: 0 }));
    register.end(1, Ending::Died(Some(7)));
    let (slow, quick) = (register.enrol(0, 2).unwrap(), grow(&mut register, 2, 1));
    assert_eq!((slow, quick, register.take_rings()), (3..5, 5..6, vec![0, 2]));
    let first = register.read(5, 0).unwrap();
    assert_eq!(Roster::from_bytes(&first.to_bytes()).as_ref(), Some(&first));
    assert!(first.places.iter().map(|it| it.0).eq([0, 2, 5]));
    assert_eq!(first.dead, set([1]));
    assert_eq!(first.former_hosts, [(1, 1)]);

    assert_eq!(register.read(0, 0).unwrap().places.len(), 1);
    register.abandon(3);
    let second = register.read(0, 0).unwrap();
    assert!(second.places.is_empty() && second.dead.is_empty());
    assert_eq!((second.left, second.stillborn), (set([3, 4]), set([3, 4])));
}

#[test]
fn the_dead_are_released_once_every_member_says_so() {
    let mut register = Register::new(3, 3);
    register.end(2, Ending::Died(None));
    grow(&mut register, 0, 1);
    let ends = register.read(0, 0).unwrap().ends;
    register.read(0, ends);
    assert_eq!(register.take_released(), []);
    register.end(1, Ending::Left);
    assert_eq!(register.take_released(), [2]);
    assert_eq!(register.take_released(), []);
}

#[test]
fn a_vote_and_an_admission_are_put_in_order() {
    let mut register = Register::new(3, 3);
    grow(&mut register, 2, 4);
    assert!(!register.ratify(0, 0, &set([2])), "it did not count the newcomers");
    assert!(register.ratify(2, 1, &set([0, 1])));
    assert!(!register.ratify(0, 1, &set([2])));
    assert_eq!(register.enrol(0, 9), Err(Refusal::Outsider));
    assert_eq!(register.read(0, 0).unwrap().dead, set([0, 1]));
}

#[test]
fn numbers_run_out() {
    let mut register = Register { size: MAX_JOB_SIZE - 1, ..Register::new(1, 1) };
    assert_eq!([0, 2].map(|it| register.enrol(0, it)), [Err(Refusal::Empty), Err(Refusal::Spent)]);
    assert!(register.enrol(0, 1).is_ok());
}
