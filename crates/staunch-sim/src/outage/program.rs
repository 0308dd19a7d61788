//! What every rank runs: stages of messages and a reduction, each committed by an agreement, with
//! a shrink after one that fails.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::task::Poll;

use staunch_core::collective::{Collective, Reduction};
use staunch_core::datatype::{Encoding, Primitive, ScatteredSource, TypeMap};
use staunch_core::memory::{Sink, Source};
use staunch_core::reduce::{Kernel, Operator, Scalar};
use staunch_core::{CommId, Engine, Fault, Operation, Outcome, Peer, RequestId, SendMode, Value};

use super::rail::ClusterRail;

/// The flag of a stage's agreement.
const SUCCEEDED: u32 = 1;
const GO_ON: u32 = 2;

/// Turns for which a rank that has finalized waits for the others to hear that they may go.
const PARTING_TURNS: u32 = 32;

pub struct Program {
    pub engine: RefCell<Engine<ClusterRail>>,
    /// It computes between stages for so many turns.
    pub pause: u32,
    pub must_end: Cell<bool>,
    /// The members of each stage that it has committed.
    pub history: RefCell<Vec<Vec<Peer>>>,
}

pub async fn turns(count: u32) {
    let mut left = 0..count;
    std::future::poll_fn(|_| left.next().map_or(Poll::Ready(()), |_| Poll::Pending)).await;
}

impl Program {
    /// Ends well once it has finalized, and otherwise only for being excluded.
    pub async fn run(self: Rc<Self>) -> Result<(), Fault> {
        let mut comm = self.shrink(CommId::WORLD).await?;
        loop {
            turns(self.pause).await;
            let stage = self.stage(comm).await;
            if stage.is_err() {
                self.engine.borrow_mut().revoke(comm);
            }
            let flag = u32::from(stage.is_ok()) | if self.must_end.get() { 0 } else { GO_ON };
            let agreed = self.call(|engine| engine.start_agree(comm, flag)).await;
            match agreed {
                Outcome { value: Value::Flag(flag), fault: None } if flag & SUCCEEDED != 0 => {
                    self.history.borrow_mut().push(self.members(comm));
                    if flag & GO_ON == 0 {
                        return self.finalize().await;
                    }
                }
                _ => {
                    let smaller = self.shrink(comm).await?;
                    self.engine.borrow_mut().free(std::mem::replace(&mut comm, smaller));
                }
            }
        }
    }

    fn members(&self, comm: CommId) -> Vec<Peer> {
        self.engine.borrow().peers(comm).peers().collect()
    }

    async fn stage(&self, comm: CommId) -> Result<(), Fault> {
        let (members, rank) = (self.members(comm), self.engine.borrow().rank(comm));
        let (size, stage) = (members.len() as u32, self.history.borrow().len() as u32);
        // Each stage has another distance, so that in time every link is used.
        let (to, from) = ((rank + stage) % size, (rank + size - stage % size) % size);
        let word = |rank: u32| u64::from(stage << 16 | members[rank as usize]);
        // Messages go whole, in copied chunks, and in chunks that are replayed from their buffer.
        let words = [1, 1, 40, 300][stage as usize % 4];
        let message = |rank| (0..words).flat_map(move |at| (word(rank) + at).to_ne_bytes());
        let sent: Vec<_> = message(rank).collect();
        let (mut heard, mut sum) = (vec![0; sent.len()], [0; 8]);
        // SAFETY: each request ends before this returns. If it is dropped first, the rank is dead,
        // and its engine never runs again.
        let (data, into, total) = unsafe {
            let lend = |bytes: &mut [u8]| Sink::from(bytes).detach();
            (Source::from(&sent[..]).detach(), lend(&mut heard), lend(&mut sum))
        };

        // Half the time, they are packed as they go.
        let bytes = Primitive { encoding: Encoding::Plain, parts: 1, native: 1, external: 1 };
        // SAFETY: as above.
        let array = unsafe {
            ScatteredSource::new(&TypeMap::primitive(bytes, 1), sent.as_ptr(), sent.len())
        };
        let (engine, mode) = (&self.engine, SendMode::Standard);
        let send = match array.filter(|_| (stage / 4 + rank) % 2 == 1) {
            Some(array) => engine.borrow_mut().start_send_scattered(comm, to, 0, array, mode),
            None => engine.borrow_mut().start_send(comm, to, 0, data, mode),
        };
        let received = self.call(|engine| engine.start_receive(comm, Some(from), None, into)).await;
        self.call(|_| send).await.fault.or(received.fault).map_or(Ok(()), Err)?;
        assert!(heard.into_iter().eq(message(from)), "a message is wrong");

        let reduction = Reduction { count: 1, element: 8, commutative: true };
        let all = Collective::Allreduce { reduction, in_place: false };
        let add = Kernel::new(Operator::Sum, Scalar::U64).map(Operation::Kernel);
        let reduced =
            self.call(|it| it.start_collective(comm, &all, data.part(0, 8), total, add).unwrap());
        reduced.await.fault.map_or(Ok(()), Err)?;
        assert_eq!(u64::from_ne_bytes(sum), (0..size).map(word).sum(), "a sum is wrong");
        Ok(())
    }

    async fn shrink(&self, comm: CommId) -> Result<CommId, Fault> {
        match self.call(|engine| engine.start_shrink(comm)).await {
            Outcome { value: Value::Communicator(smaller), fault: None } => Ok(smaller),
            Outcome { fault: Some(Fault::Excluded), .. } => Err(Fault::Excluded),
            other => panic!("a shrink gave {other:?}"),
        }
    }

    async fn finalize(&self) -> Result<(), Fault> {
        self.call(Engine::start_finalize).await.fault.map_or(Ok(()), Err)?;
        let parting = self.engine.borrow_mut().start_parting();
        for _ in 0..PARTING_TURNS {
            if !self.engine.borrow().is_done(parting) {
                turns(1).await;
            }
        }
        Ok(())
    }

    async fn call(&self, start: impl FnOnce(&mut Engine<ClusterRail>) -> RequestId) -> Outcome {
        let request = start(&mut self.engine.borrow_mut());
        std::future::poll_fn(|_| {
            let mut engine = self.engine.borrow_mut();
            engine.catch_up();
            engine.take(request).map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}
