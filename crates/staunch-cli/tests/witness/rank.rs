//! A rank that has witnesses and no engine, so that a test decides what is asked and when.

use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, getpid, kill_process};
use staunch_pmi::{Client, OnDeath};
use staunch_rails::{Host, Secret, random_bytes};
use staunch_witness::{Link, Testimony, Witnesses, WitnessesConfig};

use crate::harness::wait_until;

pub const DEADLINE: Duration = Duration::from_millis(200);

/// Set where each rank is a host of its own.
pub const APART: &str = "STAUNCH_TEST_APART";

pub struct Rank {
    pub me: u32,
    pub witnesses: Witnesses,
    pub host: Arc<Host>,
    pub launcher: Arc<Client>,
}

impl Rank {
    pub fn join(policy: OnDeath) -> Self {
        let launcher = Arc::new(Client::from_env().unwrap().unwrap());
        let (link, me, size) = (Link::inherit(), launcher.rank(), launcher.size());
        if me == 0 {
            fs::write("secret", random_bytes::<32>().unwrap()).unwrap();
        }
        launcher.put(&format!("pid{me}"), &getpid().to_string()).unwrap();
        launcher.barrier().unwrap();
        let secret = Secret::from_bytes(fs::read("secret").unwrap().try_into().unwrap());
        let place = if env::var_os(APART).is_some() { me } else { 0 };
        let board = u128::from_le_bytes(secret.prove("board", &[&place.to_le_bytes()])) as u64;
        let joining = Host::join(board, me, size).unwrap();
        launcher.barrier().unwrap();
        let host = Arc::new(joining.finish().unwrap());

        let witnesses = Witnesses::open(WitnessesConfig {
            me,
            size,
            host: host.clone(),
            link,
            secret,
            deadline: Some(DEADLINE),
            interfaces: Some("127.0.0.1".into()),
            directory: Box::new(|peer| fs::read(format!("guard{peer}")).ok()),
        })
        .unwrap();
        if let Some(address) = witnesses.guard_address() {
            fs::write(format!("guard{me}"), address).unwrap();
        }
        if me == 0 {
            launcher.announce(policy).unwrap();
        }
        witnesses.record_started(policy);
        launcher.barrier().unwrap();
        Self { me, witnesses, host, launcher }
    }

    pub fn pid_of(&self, peer: u32) -> Pid {
        let text = self.launcher.get(&format!("pid{peer}")).unwrap().unwrap();
        Pid::from_raw(text.parse().unwrap()).unwrap()
    }

    /// Inquires about rank 1 until a witness says something.
    pub fn inquire(&mut self, overdue: bool) -> Testimony {
        let mut news = None;
        wait_until("a witness answers", || {
            news = self.witnesses.next_testimony();
            self.witnesses.inquire(1, overdue && news.is_none());
            news.is_some()
        });
        news.filter(|&(peer, _)| peer == 1).unwrap().1
    }

    /// Waits for rank 1 to end without asking, asleep as a keeper would be.
    pub fn await_end(&mut self) -> Testimony {
        if self.host.is_local(1) {
            wait_until("rank 1 departs", || self.host.testimony(1).is_some());
            return self.host.testimony(1).unwrap();
        }
        self.witnesses.subscribe(1);
        loop {
            if let Some(news) = self.witnesses.next_testimony() {
                assert_eq!((news.0, self.witnesses.next_service()), (1, None));
                return news.1;
            }
            // SAFETY: the witnesses keep their descriptors open.
            let watch =
                |fd| PollFd::from_borrowed_fd(unsafe { BorrowedFd::borrow_raw(fd) }, PollFlags::IN);
            let mut fds: Vec<_> = self.witnesses.descriptors().into_iter().map(watch).collect();
            let wait = self.witnesses.next_service().map(|it| Timespec::try_from(it).unwrap());
            _ = poll(&mut fds, wait.as_ref());
        }
    }

    /// Returns once the subscription to rank 1 has been acknowledged.
    pub fn subscribe(&mut self) {
        self.witnesses.subscribe(1);
        wait_until("the witness acknowledges", || {
            assert_eq!(self.witnesses.next_testimony(), None);
            self.witnesses.next_service().is_none()
        });
    }

    pub fn finalize(self) {
        self.launcher.finalize().unwrap();
        self.host.leave();
        self.witnesses.record_left();
    }
}

pub fn raise(signal: Signal) {
    kill_process(getpid(), signal).unwrap();
}

pub fn mark(name: &str) {
    fs::write(name, "").unwrap();
}

pub fn await_mark(name: &str) {
    wait_until(name, || fs::exists(name).unwrap());
}

pub fn idle() -> ! {
    loop {
        std::thread::park();
    }
}
