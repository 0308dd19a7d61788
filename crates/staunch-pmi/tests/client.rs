//! The client, against the server and against launchers that differ or misbehave.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::Duration;

use staunch_pmi::{Action, Client, Error, OnDeath, Server};

const TIME_LIMIT: Duration = Duration::from_secs(60);

/// Rank 0 of a job, and what the server does about its requests other than reply.
fn served(size: u32) -> (Client, Receiver<(Action, Option<OnDeath>)>) {
    let (ours, theirs) = UnixStream::pair().unwrap();
    ours.set_read_timeout(Some(TIME_LIMIT)).unwrap();
    let (sender, actions) = channel();
    thread::spawn(move || {
        let mut server = Server::new(1, (0..size).map(|_| 0));
        for line in BufReader::new(&theirs).lines() {
            let action = server.handle(0, &line.unwrap()).unwrap();
            match &action {
                Action::Reply(reply) => (&theirs).write_all(reply.as_bytes()).unwrap(),
                Action::ReplyToAll(reply) => (&theirs).write_all(reply.as_bytes()).unwrap(),
                _ => {}
            }
            if !matches!(action, Action::Reply(_)) {
                sender.send((action.clone(), server.policy())).unwrap();
            }
            if let Action::Abort(_) = action {
                return;
            }
        }
    });
    (Client::connect(ours.into(), 0, size).unwrap(), actions)
}

/// A client whose launcher has these replies ready, after those of start-up.
fn scripted(replies: &str) -> (Client, UnixStream) {
    let (ours, mut theirs) = UnixStream::pair().unwrap();
    ours.set_read_timeout(Some(TIME_LIMIT)).unwrap();
    let start =
        "cmd=response_to_init\ncmd=maxes keylen_max=64 vallen_max=1024\ncmd=my_kvsname kvsname=k\n";
    write!(theirs, "{start}{replies}").unwrap();
    (Client::connect(ours.into(), 0, 1).unwrap(), theirs)
}

#[test]
fn threads_share_a_client() {
    let (client, _actions) = served(1);
    thread::scope(|scope| {
        for thread in 0..4 {
            let client = &client;
            scope.spawn(move || {
                for round in 0..50 {
                    let (key, value) = (format!("k{thread}-{round}"), format!("{round}={thread}"));
                    client.put(&key, &value).unwrap();
                    assert_eq!(client.get(&key).unwrap(), Some(value));
                }
            });
        }
    });
    assert_eq!(client.get("absent").unwrap(), None);
    client.finalize().unwrap();
}

#[test]
fn the_policy_holds_from_the_barrier_after_it() {
    let (client, actions) = served(1);
    client.barrier().unwrap();
    assert_eq!(actions.recv().unwrap().1, None);
    client.announce(OnDeath::Continue).unwrap();
    client.report_death(0).unwrap();
    assert_eq!(actions.recv().unwrap(), (Action::ReportDeath(0), None));
    client.barrier().unwrap();
    assert_eq!(actions.recv().unwrap().1, Some(OnDeath::Continue));
}

#[test]
fn abort_gets_through_while_another_thread_waits() {
    let (client, actions) = served(2);
    thread::scope(|scope| {
        let waiter = scope.spawn(|| client.barrier());
        assert_eq!(actions.recv().unwrap().0, Action::Wait);
        client.abort(-3).unwrap();
        assert_eq!(actions.recv().unwrap().0, Action::Abort(-3));
        assert!(matches!(waiter.join().unwrap(), Err(Error::Closed)));
    });
}

#[test]
fn after_a_timeout_only_abort_works() {
    let (client, actions) = served(2);
    client.set_timeout(Some(Duration::from_millis(1)));
    assert!(matches!(client.barrier(), Err(Error::TimedOut)));
    assert!(matches!(client.get("key"), Err(Error::Protocol(_))));
    client.abort(1).unwrap();
    assert_eq!(actions.iter().last().unwrap().0, Action::Abort(1));
}

#[test]
fn what_pmi_cannot_carry_is_never_sent() {
    let (client, _actions) = served(1);
    let (key, value) = ("k".repeat(63), "v".repeat(client.max_value_len()));
    let (long_key, long_value) = (format!("{key}k"), format!("{value}v"));
    for (key, value) in [
        ("", "v"),
        ("k", ""),
        ("a=b", "v"),
        ("k", "a b"),
        ("k", "a\nb"),
        ("k", "é"),
        (&long_key, "v"),
        ("k", &long_value),
    ] {
        assert!(matches!(client.put(key, value), Err(Error::Unsendable(_))), "{key:?} {value:?}");
    }
    client.put(&key, &value).unwrap();
    assert_eq!(client.get(&key).unwrap(), Some(value));
}

#[test]
fn other_launchers_replies_are_understood() {
    let (client, _launcher) = scripted(
        "cmd=get_result rc=0 msg=success value=a found=TRUE\n\
         cmd=get_result rc=-1 msg=key_b_not_found value=unknown\n\
         cmd=barrier_out rc=1 msg=failed\n",
    );
    assert_eq!(client.get("a").unwrap().as_deref(), Some("a"));
    assert_eq!(client.get("b").unwrap(), None);
    assert!(matches!(client.barrier(), Err(Error::Refused { request: "barrier_in", .. })));
}

#[test]
fn bad_replies_are_errors() {
    for reply in
        ["\n", "cmd=barrier_out\n", "cmd=get_result\n", "cmd=get_result rc=x\n", &"x".repeat(3000)]
    {
        let (client, _launcher) = scripted(reply);
        assert!(matches!(client.get("key"), Err(Error::Protocol(_))), "{reply:?}");
    }
}

#[test]
fn long_values_go_in_pieces() {
    let (client, _actions) = served(1);
    let limit = client.max_value_len();
    for len in [1, limit - 1, limit, limit + 1, 2 * limit - 1, 2 * limit, 10 * limit] {
        let value: String = ('a'..='z').cycle().take(len).collect();
        client.put_long(&format!("k{len}"), &value).unwrap();
        assert_eq!(client.get_long(&format!("k{len}")).unwrap(), Some(value));
    }
    assert_eq!(client.get_long("absent").unwrap(), None);
    assert!(matches!(client.put_long("k", "a+"), Err(Error::Unsendable(_))));
}
