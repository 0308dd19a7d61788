//! The server, with bad requests.

use proptest::prelude::*;
use staunch_pmi::{Action, LineBuffer, Server};

const INIT: &str = "cmd=init pmi_version=1 pmi_subversion=1";

fn last_answer(lines: &[&str]) -> String {
    let mut server = Server::new(1, [0, 0]);
    match lines.iter().map(|line| server.handle(0, line)).collect::<Vec<_>>().pop().unwrap() {
        Ok(Action::Reply(reply)) => reply,
        Ok(other) => format!("{other:?}"),
        Err(error) => error.to_string(),
    }
}

#[test]
fn bad_requests_name_their_fault() {
    let long = format!("cmd=put kvsname=staunch-1 key=k value={}", "v".repeat(1024));
    for (lines, fault) in [
        (&["cmd=init pmi_version=2 pmi_subversion=0"][..], "rc=-1 pmi_version=1"),
        (&["cmd=init"], "no `pmi_version`"),
        (&[INIT, INIT], "a second init"),
        (&[INIT, "cmd=dance"], "an unknown command"),
        (&[INIT, "cmd=put kvsname=staunch-1 key=k"], "no `value`"),
        (&[INIT, "cmd=put kvsname=other key=k value=v"], "unknown_kvsname"),
        (&[INIT, &long], "too_long"),
        (&[INIT, "cmd=put kvsname=staunch-1 key=staunch-on-death value=x"], "unknown_policy"),
        (&[INIT, "cmd=barrier_in", "cmd=barrier_in"], "during a barrier"),
        (&[INIT, "cmd=finalize", "cmd=barrier_in"], "after finalize"),
        (&["cmd=abort exitcode=x"], "a bad `exitcode`"),
        (&["cmd=abort staunch_dead_rank=2"], "outside the job"),
    ] {
        let answer = last_answer(lines);
        assert!(answer.contains(fault), "{lines:?} gave {answer}");
    }
}

#[test]
fn the_store_is_bounded() {
    let puts: Vec<_> =
        (0..1025).map(|key| format!("cmd=put kvsname=staunch-1 key={key} value=v")).collect();
    let lines: Vec<_> = [INIT].into_iter().chain(puts.iter().map(String::as_str)).collect();
    assert_eq!(last_answer(&lines[..1025]), "cmd=put_result rc=0\n");
    assert!(last_answer(&lines).contains("too_many_keys"));
}

fn fragment() -> impl Strategy<Value = Vec<u8>> {
    let words = vec![
        INIT,
        "\ncmd=put kvsname=staunch-1",
        "\ncmd=get kvsname=staunch-1",
        "\ncmd=barrier_in\n",
        "\ncmd=finalize\n",
        "\ncmd=abort",
        " key=",
        " value=",
        " exitcode=",
        " staunch_dead_rank=",
        "=",
        " ",
        "\t",
        "\n",
        "é",
        "1",
        "-",
    ];
    prop_oneof![20 => prop::sample::select(words).prop_map(Vec::from), 1 => any::<[u8; 2]>().prop_map(Vec::from)]
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_bytes_give_an_error_or_one_line(fragments in prop::collection::vec(fragment(), 0..200)) {
        let (mut server, mut lines) = (Server::new(1, [0]), LineBuffer::default());
        server.handle(0, INIT).unwrap();
        for bytes in fragments {
            lines.extend(&bytes);
            while let Ok(Some(line)) = lines.next_line() {
                if let Ok(Action::Reply(reply)) = server.handle(0, &line) {
                    prop_assert!(reply.starts_with("cmd=") && reply.find('\n') == Some(reply.len() - 1));
                }
            }
        }
    }
}
