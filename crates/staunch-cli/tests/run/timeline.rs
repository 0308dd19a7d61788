//! `--timeline`, and `staunch timeline` on stored and damaged files.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

/// Every release must read this file. Never change it.
const SAMPLE: &str = include_str!("timeline-v1.jsonl");
const ACCOUNT: &str = include_str!("timeline-v1.txt");

/// The status, stdout and stderr of a command whose first word is the name that it is called by.
fn call(directory: impl AsRef<Path>, words: &[&str]) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_staunch"));
    command.arg0(words[0]).args(&words[1..]).current_dir(directory).stdin(Stdio::null());
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

fn show(text: impl AsRef<[u8]>) -> (i32, String, String) {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("t"), text).unwrap();
    call(&directory, &["staunch", "timeline", "t"])
}

#[test]
fn version_1_is_read_in_any_order_and_with_later_kinds_and_fields() {
    let later = SAMPLE.replace(r#""kind""#, r#""mood":[{}],"kind""#)
        + r#"{"version":1,"time_us":1,"job":"x","rank":0,"kind":"eclipse","peer":"moon"}"#;
    let (early, late) = SAMPLE.split_at(SAMPLE.find(r#""broken""#).unwrap());
    let (middle, late) = late.split_once('\n').unwrap();
    for text in [SAMPLE, &later, &format!("{late}{early}{middle}\n")] {
        assert_eq!(show(text), (0, ACCOUNT.into(), String::new()));
    }
}

/// A line at so many milliseconds. The launcher's have no job.
fn line(ms: u64, job: Option<&str>, rank: Option<u32>, mut what: Value) -> String {
    let head = json!({ "version": 1, "time_us": ms * 1000, "job": job, "rank": rank });
    what.as_object_mut().unwrap().extend(head.as_object().unwrap().clone());
    format!("{what}\n")
}

#[test]
fn jobs_that_overlap_in_one_file_each_get_their_own_end() {
    let start = |ms, job, pid: u32| {
        let what = json!({
            "kind": "start", "size": 1, "host": "h", "pid": pid, "level": "fatal", "rails": [],
            "release": "0.1.0",
        });
        line(ms, Some(job), Some(0), what)
    };
    let end = |ms, pid: u32, status: u8| {
        line(ms, None, None, json!({ "kind": "end", "status": status, "pid": pid }))
    };
    let ends = |lines: &[String]| {
        let account = show(lines.concat()).1;
        let told = account.lines().filter_map(|line| match line.split_once("ended with status ") {
            Some((_, status)) => Some(status),
            None => Some(line.split_once(", in seconds")?.0),
        });
        Vec::from_iter(told).join(" ")
    };
    for [first, second] in [[3, 4], [4, 3]] {
        let lines = [start(1, "a", 10), start(2, "b", 20), end(first, 10, 1), end(second, 20, 2)];
        assert_eq!(ends(&lines), "Job a 1 Job b 2");
    }
    let same_pid_again = [start(1, "a", 10), end(2, 10, 1), end(3, 10, 2)];
    assert_eq!(ends(&same_pid_again), "Job a 1 A job that no rank joined 2");
}

#[test]
fn the_end_names_the_process_of_rank_0() {
    let directory = tempfile::tempdir().unwrap();
    let script = "[ $PMI_RANK != 0 ] || echo $$";
    let job = ["staunch", "run", "--timeline", "t", "-n", "2", "sh", "-c", script];
    let pid: u32 = call(&directory, &job).1.trim().parse().unwrap();
    let text = fs::read_to_string(directory.path().join("t")).unwrap();
    let end: Value = serde_json::from_str(text.lines().last().unwrap()).unwrap();
    assert_eq!((&end["kind"], &end["pid"]), (&json!("end"), &json!(pid)));
}

#[test]
fn a_partition_is_one_for_all_its_sides_and_as_it_grows() {
    let seen = |ms, rank, kind: &str, peer: u32| {
        line(ms, Some("a"), Some(rank), json!({ "kind": kind, "peer": peer }))
    };
    let mut text = String::new();
    // Ranks 0 and 1 miss rank 3 before rank 2. Then, soon after the repair, rank 1 is cut off.
    for (ms, rank, peer) in [(0, 0, 3), (1, 1, 3), (2, 3, 0), (3, 2, 0), (50, 0, 2), (51, 1, 2)] {
        text += &seen(ms, rank, "partition", peer);
    }
    for (rank, before, after) in [(0, 2, 1), (1, 2, 0), (2, 0, 1), (3, 0, 1)] {
        text += &seen(500, rank, "partition_repair", before);
        text +=
            &(seen(700, rank, "partition", after) + &seen(900, rank, "partition_repair", after));
    }
    let account = show(text).1;
    let expected = [
        "0.000  a partition cut ranks 0-1 off from the side of rank 2 and ranks 2-3 off from the \
         side of rank 0 for 500.0 ms, until it was repaired",
        "0.700  a partition cut ranks 0,2-3 off from the side of rank 1 and rank 1 off from the \
         side of rank 0 for 200.0 ms, until it was repaired",
        "Summary of 900.0 ms: 0 ranks started, 0 finalized; none lost; 2 partitions (700.0 ms in \
         all, 500.0 ms at most).",
    ];
    assert_eq!(Vec::from_iter(account.lines().skip(1).map(str::trim)), expected);
}

#[test]
fn the_chrome_trace_has_spans_that_do_not_overlap_in_a_row() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("t"), SAMPLE).unwrap();
    let refusal = "staunch: --chrome would overwrite the timeline ./t\n";
    assert_eq!(call(&directory, &["staunch", "timeline", "t", "--chrome", "./t"]).2, refusal);
    assert_eq!(call(&directory, &["staunch", "timeline", "t", "--chrome", "c"]).1, ACCOUNT);
    let trace: Value =
        serde_json::from_slice(&fs::read(directory.path().join("c")).unwrap()).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let spans = events.iter().filter(|event| event["ph"] == "X").map(|span| {
        let row = events.iter().find(|it| it["name"] == "thread_name" && it["tid"] == span["tid"]);
        let (row, name) = (&row.unwrap()["args"]["name"], &span["name"]);
        format!("{row}: {name} {}+{}", span["ts"], span["dur"]).replace('"', "")
    });
    let expected = [
        "rank 0 on node-a: detour to rank 1 by tcp (path 1) 2000000+1500000",
        "rank 0 on node-a: partition from rank 2 5210000+690000",
        "rank 0 on node-a: outage to rank 4 8000000+3000000",
        "rank 0, continued: degradation to rank 2 (local, rate) 2500000+2000000",
        "rank 1 on node-b: detour to rank 0 by tcp (path 1) 2001000+1500000",
        "rank 1 on node-b: outage to rank 2 5000000+800000",
        "rank 1 on node-b: detour to rank 2 through rank 0 5800000+7200100",
        "rank 1, continued: partition from rank 2 5200000+700000",
    ];
    assert_eq!(Vec::from_iter(spans), expected);
}

#[test]
fn damage_is_named_by_line_and_the_rest_is_shown() {
    let (first, rest) = SAMPLE.split_once('\n').unwrap();
    let (torn, rest) = (&first[..40], rest.replace('\n', "\r\n"));
    let text = format!("{torn}{first}\n\n\x1b[2J\0\n[1]\n{{\"version\":2}}\n{rest}{torn}");
    let (status, account, warnings) = show(text);
    assert_eq!((status, account.as_str()), (0, ACCOUNT));
    let last = format!("{} is torn", SAMPLE.lines().count() + 5);
    let expected = [
        "1 begins with a torn line",
        "2 is blank",
        "3 is not JSON",
        "4 is not a timeline's",
        "5 has version 2",
        "6 ends in CRLF",
        &last,
    ];
    assert_eq!(warnings.lines().count(), expected.len(), "{warnings}");
    for (warning, start) in warnings.lines().zip(expected) {
        assert!(warning.starts_with(&format!("staunch: t: line {start}")), "{warnings}");
    }
}

#[test]
fn files_that_are_empty_foreign_or_extreme_get_a_plain_answer() {
    assert_eq!(show(""), (0, "Nothing was recorded.\n".into(), String::new()));
    let (status, _, warnings) = show(b"\xff\xfe\n".repeat(1000));
    assert_eq!((status, warnings.lines().count()), (1, 22), "{warnings}");
    let latest = format!("\"time_us\":{},\"was\":", u64::MAX);
    let extreme = SAMPLE.replace("\"time_us\":", &latest).replace(":4,", ":4294967295,");
    let (status, account, warnings) = show(extreme.replace("node-a", "\\u001b"));
    assert!(status == 0 && !account.contains('\x1b'), "{warnings}");
}

#[test]
fn the_flag_starts_afresh_and_gives_ranks_an_absolute_path() {
    let directory = tempfile::Builder::new().prefix("%r").tempdir().unwrap();
    let absolute = directory.path().canonicalize().unwrap();
    let script = "echo $STAUNCH_TIMELINE; kill -9 $$";
    for launcher in [&["staunch", "run"][..], &["mpiexec"]] {
        fs::write(absolute.join("t0"), "stale\n").unwrap();
        let job = ["--timeline", "t%r", "-n", "1", "sh", "-c", script];
        let (_, given, _) = call(&directory, &[launcher, &job].concat());
        assert_eq!(given, absolute.to_str().unwrap().replace('%', "%%") + "/t%r\n");
        let (_, account, warnings) = call(&directory, &["staunch", "timeline", "t0"]);
        assert!(account.contains("was killed by SIGKILL") && warnings.is_empty(), "{account}");
    }
}

#[test]
fn a_file_that_cannot_be_opened_is_one_error_and_no_rank_starts() {
    let directory = tempfile::tempdir().unwrap();
    let job = ["staunch", "run", "--timeline", "no/t", "-n", "3", "echo", "started"];
    let error = "staunch: cannot open the timeline no/t: No such file or directory (os error 2)\n";
    assert_eq!(call(&directory, &job), (1, String::new(), error.into()));
}
