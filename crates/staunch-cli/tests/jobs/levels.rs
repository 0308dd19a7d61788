//! The levels, and the answers to a program's questions about them.

use staunch::{
    Capability, Error, ErrorClass, Level, MessageMode, Notices, Policy, Survival, Uniform,
};

use crate::harness::{Program, checked, setting};
use crate::rank::*;

const LEVELS: [Level; 4] = [Level::Fatal, Level::Return, Level::FailAtomic, Level::Interactive];

/// The lowest level that has each capability.
const CAPABILITIES: [(Capability, Option<Level>); 12] = [
    (Capability::Survive, Some(Level::Return)),
    (Capability::Shrink, Some(Level::Return)),
    (Capability::Recover, Some(Level::Return)),
    (Capability::Cont, Some(Level::Return)),
    (Capability::Reset, Some(Level::Return)),
    (Capability::Uniform, Some(Level::Return)),
    (Capability::ScopedAbort, Some(Level::Return)),
    (Capability::FailAtomic, Some(Level::FailAtomic)),
    (Capability::Events, Some(Level::Interactive)),
    (Capability::Piggyback, Some(Level::Interactive)),
    (Capability::Replace, Some(Level::Return)),
    (Capability::Failover, Some(Level::Fatal)),
];

#[test]
fn each_level_says_what_it_can_do_and_refuses_the_rest() {
    let program = Program::bare(|| {
        let level = LEVELS[setting::<usize>("LEVEL").unwrap()];
        let job = checked(staunch::init_ft(level));
        let world = job.world();
        assert_eq!(job.level(), level);
        for (capability, lowest) in CAPABILITIES {
            let expected = lowest.is_some_and(|lowest| lowest <= level);
            assert_eq!(job.supports(capability), expected, "{capability:?}");
            assert!(expected || !world.supports(capability), "{capability:?}");
        }
        let attempts = [
            job.events().map(drop),
            world.set_policy(Policy::default().with_piggyback(true)),
            world.set_piggyback(b"x"),
            world.set_notices(Notices::PARTITION_ON_USE | Notices::LINK_EARLY),
        ];
        let on_use = world.set_notices(Notices::PARTITION_ON_USE);
        assert_eq!(on_use.is_ok(), level >= Level::Return);
        assert_eq!(world.duplicate().unwrap().notices().is_empty(), on_use.is_err());
        for attempt in attempts {
            match attempt {
                Err(Error::Unsupported(why)) if level < Level::Interactive => {
                    assert!(why.contains("Interactive") && why.contains(&format!("{level:?}")));
                }
                _ => assert_eq!((attempt, level), (Ok(()), Level::Interactive)),
            }
        }
        world.recover().unwrap();
        assert_eq!(world.agree(1).unwrap().into_result(), Ok(1));
        assert_works(&world.shrink().unwrap());
    });
    assert!(LEVELS.is_sorted());
    (0..LEVELS.len()).for_each(|at| _ = program.with("LEVEL", at).run(2).expect_survival(&[]));
}

#[test]
fn a_communicator_says_what_holds_for_it_now() {
    use Capability::{Cont, FailAtomic, Piggyback, Reset};
    let program = Program::at(Level::Interactive, |job| {
        let asked = [Cont, Reset, Capability::Uniform, Piggyback, FailAtomic];
        let policy = Policy::default().with_mode(MessageMode::Reset).with_uniform(Uniform::Create);
        let copy = copy_with(&job.world(), policy.with_piggyback(true));
        copy.set_staging(number() == 0);
        assert_eq!(asked.map(|it| copy.supports(it)), [false, true, true, true, number() == 0]);
        assert_eq!(asked.map(|it| job.world().supports(it)), [true, false, false, false, true]);
        // Members may differ in staging, and a change of policy leaves it alone.
        copy.set_policy(Policy::default()).unwrap();
        assert_eq!(asked.map(|it| copy.supports(it)), [true, false, false, false, number() == 0]);
    });
    program.run(2).expect_survival(&[]);
}

#[test]
fn a_job_says_which_errors_can_occur_and_what_survives_them() {
    use ErrorClass::*;
    use Survival::*;
    let program = Program::bare(|| {
        let level = LEVELS[setting::<usize>("LEVEL").unwrap()];
        let job = checked(staunch::init_ft(level));
        // Under this launcher even a job of one rank can come to have more.
        let sees_deaths = level > Level::Fatal;
        let has_deadline = setting::<String>("STAUNCH_DEADLINE").unwrap() != "never";
        for class in [ProcFailed, ProcAborted, ProcFailedPending, Network, NetworkPending] {
            assert_eq!(job.after(class), sees_deaths.then_some(AllButPeer));
        }
        assert_eq!(job.after(Reset), sees_deaths.then_some(AllButCommunicator));
        assert_eq!(job.after(Excluded), (sees_deaths && has_deadline).then_some(Nothing));
        assert_eq!(job.after(Revoked), Some(AllButCommunicator));
        assert_eq!(job.after(Exhausted), Some(Everything));
    });
    for (level, ranks, deadline) in [(0, 2, "1m"), (1, 1, "1m"), (1, 2, "never"), (3, 2, "1m")] {
        let program = program.with("LEVEL", level).with("STAUNCH_DEADLINE", deadline);
        program.run(ranks).expect_survival(&[]);
    }
}

#[test]
fn errors_have_classes_and_what_is_said_to_survive_them_does() {
    let program = Program::new(|job| {
        let world = job.world();
        let revoked = world.duplicate().unwrap();
        let reset = copy_with(&world, Policy::default().with_mode(MessageMode::Reset));
        let mut wildcard = world.start_receive_owned(vec![0_u8], None, NEVER);
        lose(&world, 2);
        revoked.revoke();
        let errors = [
            (world.send(&[0_u8], 2, 0), ErrorClass::ProcFailed),
            (wildcard.wait().map(drop), ErrorClass::ProcFailedPending),
            (revoked.barrier(), ErrorClass::Revoked),
            (reset.barrier(), ErrorClass::Reset),
        ];
        for (result, class) in errors {
            let error = result.unwrap_err();
            assert_eq!((error.class(), error.is_fault()), (Some(class), true));
        }
        let mistake = world.send(&[0_u8], 3, 0).unwrap_err();
        assert_eq!((mistake.class(), mistake.is_fault()), (None, false));
        let excluded = Error::Excluded;
        assert_eq!((excluded.class(), excluded.is_fault()), (Some(ErrorClass::Excluded), false));

        let other = 1 - world.rank();
        world.send_receive(&[0_u8], other, &mut [0], other, 0).unwrap();
        [revoked, reset].iter().for_each(|comm| assert_works(&comm.shrink().unwrap()));
    });
    program.run(3).expect_survival(&[2]);
}

#[test]
fn a_higher_level_does_not_satisfy_a_rank_that_asked_for_another() {
    let program = Program::bare(|| {
        let error = staunch::init_ft(LEVELS[2 + number()]).unwrap_err();
        assert!(matches!(error, Error::Start(_)));
        eprintln!("{error}");
        std::process::exit(5);
    });
    let outcome = program.run(2);
    let why = "rank 0 has `FailAtomic` and rank 1 has `Interactive`";
    assert!(outcome.err.contains(why) && outcome.status == Some(5), "{outcome}");
}
