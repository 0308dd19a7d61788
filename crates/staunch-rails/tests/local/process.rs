//! Ranks that are processes: copies of this program that obey lines on a socket.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use staunch_core::Peer;
use staunch_core::rail::{Rail, RemoteKey};
use staunch_rails::{Host, Shm};

use crate::support::*;

const ROLE: &str = "STAUNCH_TEST_RANK";

/// It is killed when dropped, and exits if the test's process dies.
pub struct Process {
    child: Child,
    socket: BufReader<UnixStream>,
}

/// A job in which this process is rank 0, and slots are in rank order. Each other rank runs the
/// calling test up to this call, so it must come first.
pub fn job<const OTHERS: usize>() -> (Arc<Host>, [Process; OTHERS]) {
    if let Ok(role) = std::env::var(ROLE) {
        obey(&role);
    }
    let (job, size) = (job_id(), OTHERS as u32 + 1);
    let joining = Host::join(job, 0, size).unwrap();
    let mut others = std::array::from_fn(|index| Process::start(job, index as u32 + 1, size));
    others.iter_mut().for_each(|other| assert_eq!(other.ask("finish"), "ready"));
    (Arc::new(joining.finish().unwrap()), others)
}

impl Process {
    fn start(job: u64, me: Peer, size: u32) -> Self {
        let (ours, theirs) = UnixStream::pair().unwrap();
        ours.set_read_timeout(Some(PATIENCE)).unwrap();
        let child = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", std::thread::current().name().unwrap(), "--nocapture"])
            .env(ROLE, format!("{job} {me} {size}"))
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        let mut process = Self { child, socket: BufReader::new(ours) };
        assert_eq!(process.hear(), "joined");
        process
    }

    pub fn tell(&mut self, order: &str) {
        writeln!(self.socket.get_mut(), "{order}").unwrap();
    }

    pub fn ask(&mut self, order: &str) -> String {
        self.tell(order);
        self.hear()
    }

    pub fn ask_for_key(&mut self, order: &str) -> RemoteKey {
        RemoteKey(numbers(&self.ask(order)).try_into().unwrap())
    }

    pub fn hear(&mut self) -> String {
        let mut line = String::new();
        self.socket.read_line(&mut line).unwrap();
        line.trim().into()
    }

    pub fn kill(&mut self) {
        self.child.kill().unwrap();
    }

    /// Returns once every thread has stopped.
    pub fn stop(&mut self) {
        let pid = Pid::from_child(&self.child);
        kill_process(pid, Signal::STOP).unwrap();
        waitpid(Some(pid), WaitOptions::UNTRACED).unwrap();
    }

    /// The exit code, or the negated signal.
    pub fn status(&mut self) -> i32 {
        until(|| self.child.try_wait().unwrap().is_some());
        let status = self.child.wait().unwrap();
        status.code().unwrap_or_else(|| -status.signal().unwrap())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn numbers(words: &str) -> Vec<u64> {
    words.split(' ').map(|word| word.parse().unwrap()).collect()
}

/// The payload of frame `number` in a flood.
pub fn flood_payload(number: u64) -> Vec<u8> {
    pattern(number, number as usize * 37 % 700)
}

fn obey(role: &str) -> ! {
    let mut socket = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned().unwrap());
    let mut orders = BufReader::new(socket.try_clone().unwrap()).lines().map_while(Result::ok);
    let [job, me, size] = numbers(role)[..] else { panic!("bad role {role}") };
    let joining = Host::join(job, me as u32, size as u32).unwrap();
    writeln!(socket, "joined").unwrap();
    orders.next();
    let host = Arc::new(joining.finish().unwrap());
    let mut shm = Shm::open(host.clone()).unwrap();
    shm.set_kernel_copies(true);
    writeln!(socket, "ready").unwrap();

    let mut allocations = Vec::new();
    for order in orders {
        let (verb, arguments) = order.split_once(' ').unwrap_or((&order, "0"));
        let arguments = numbers(arguments);
        let number = arguments[0];
        let words = |key: RemoteKey| key.0.map(|word| word.to_string()).join(" ");
        let answer = match verb {
            "exit" => std::process::exit(number as i32),
            "exec" => panic!("{}", Command::new("cat").exec()),
            "leave" => {
                host.leave();
                String::new()
            }
            "fork" => {
                // SAFETY: the child only reads from a socket and exits.
                if unsafe { libc::fork() } == 0 {
                    // It outlives its parent, until the test hangs up.
                    let _ = socket.read(&mut [0]);
                    // SAFETY: it just ends the process.
                    unsafe { libc::_exit(0) };
                }
                String::new()
            }
            "fork-and-drop" => {
                // SAFETY: the other threads are asleep and hold no lock.
                let child = unsafe { libc::fork() };
                if child == 0 {
                    host.leave();
                    drop((allocations, shm, host));
                    // SAFETY: it just ends the process.
                    unsafe { libc::_exit(0) };
                }
                let (_, status) =
                    waitpid(Pid::from_raw(child), WaitOptions::empty()).unwrap().unwrap();
                format!("{:?}", status.exit_status())
            }
            "await" => {
                sleep_until(&host, || u64::from(host.departures()) >= number);
                format!("{:?}", host.departed().map(|(peer, _)| peer).collect::<Vec<_>>())
            }
            "send" => {
                (0..number).for_each(|n| assert!(send(&mut shm, 0, n, &flood_payload(n))));
                String::new()
            }
            "flood" => {
                for n in 0.. {
                    sleep_until(&host, || send(&mut shm, 0, n, &flood_payload(n)));
                }
                String::new()
            }
            "expose" => words(shm.expose(0, forever(pattern(me, number as usize))).unwrap()),
            "expose-allocation" => {
                let allocation = shm.allocate(number as usize).unwrap();
                allocation.sink().fill_from(pattern(me, number as usize)[..].into());
                // SAFETY: the allocation is kept until the process ends.
                let key = shm.expose(0, unsafe { allocation.sink().as_source().detach() });
                allocations.push(allocation);
                words(key.unwrap())
            }
            "allocate-window" => {
                let allotment = Box::leak(Box::new(shm.allocate_window(number as usize).unwrap()));
                allotment.mapping.sink().fill_from(pattern(me, number as usize)[..].into());
                words(allotment.key)
            }
            _ => panic!("bad order {order}"),
        };
        writeln!(socket, "{answer}").unwrap();
    }
    std::process::exit(0)
}
