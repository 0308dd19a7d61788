//! The standard streams.

use std::io::{Read, Write, pipe};
use std::os::unix::process::CommandExt;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Signal, kill_process};

use crate::harness::{Running, has_ended, job, run, run_shell, sorted, wait_until};

#[test]
fn lines_written_in_pieces_stay_whole_and_in_order() {
    let script = "for n in $(seq 300); do printf $PMI_RANK; printf ' %s' $n; echo; printf e >&2; echo r >&2; done";
    let outcome = run(4, script);
    for rank in 0..4 {
        let prefix = format!("{rank} ");
        let numbers =
            outcome.out.lines().filter_map(|line| line.strip_prefix(&prefix)?.parse::<u32>().ok());
        assert!(numbers.eq(1..=300), "{outcome:?}");
    }
    assert_eq!(outcome.err, "er\n".repeat(1200));
}

#[test]
fn very_long_lines_stay_whole() {
    let outcome = run(3, "printf '%0500000d\\n' 0 | tr 0 $PMI_RANK");
    assert!(sorted(&outcome.out) == ["0", "1", "2"].map(|digit| digit.repeat(500_000)));
}

#[test]
fn unterminated_last_lines_are_kept_apart_and_come_before_the_death() {
    assert_eq!(sorted(&run(3, "printf $PMI_RANK").out), ["0", "1", "2"]);
    let outcome = run(1, "printf oops >&2; die");
    assert!(outcome.err.starts_with("oops\nstaunch: rank 0 "), "{outcome:?}");
}

#[test]
fn one_ranks_bytes_pass_unchanged() {
    let line = r#"head -c 1000000 /dev/urandom >in; "$STAUNCH" run -n 3 cat <in | cmp - in"#;
    run_shell(line).expect(0, &[]);
}

#[test]
fn streams_that_share_a_file_keep_their_order() {
    let outcome = run_shell(r#"exec "$STAUNCH" run -n 1 sh -c 'echo 1; echo 2 >&2; echo 3' 2>&1"#);
    assert_eq!(outcome.out, "1\n2\n3\n");
}

#[test]
fn a_prompt_shows_and_only_rank_zero_reads_the_answer() {
    let (reader, mut writer) = pipe().unwrap();
    let script = "is 0 && printf 'name? '; read -r name && echo $PMI_RANK $name; true";
    let mut running =
        Running::start_with(job(3, script), |command| command.process_group(0).stdin(reader));
    wait_until("the prompt shows", || running.read("out") == "name? ");
    writer.write_all(b"ada\n").unwrap();
    assert_eq!(running.finish().expect(0, &[]).out, "name? 0 ada\n");
}

#[test]
fn a_reader_that_leaves_ends_the_writers() {
    let outcome = run_shell(r#""$STAUNCH" run -n 1 yes | head -n 1"#);
    assert_eq!(outcome.expect(0, &["rank 0 was killed by SIGPIPE"]).out, "y\n");
}

#[test]
fn lost_output_fails_the_job() {
    run_shell(r#"exec "$STAUNCH" run -n 1 echo hello >/dev/full"#)
        .expect(1, &["cannot write the job's output: No space left on device (os error 28)"]);
}

/// A job whose stdout is full, with its victim already killed.
fn kill_behind_a_full_stdout() -> (Running, std::io::PipeReader) {
    let (reader, writer) = pipe().unwrap();
    let stdout = writer.try_clone().unwrap();
    let script = "start end-job; is 0 && mark ready0 && exec yes; idle";
    let running =
        Running::start_with(job(2, script), |command| command.process_group(0).stdout(stdout));
    let [talker, victim] = running.idle();
    let is_full =
        || poll(&mut [PollFd::new(&writer, PollFlags::OUT)], Some(&Timespec::default())) == Ok(0);
    wait_until("stdout is full", is_full);
    kill_process(victim, Signal::KILL).unwrap();
    running.await_lines("err", 1);
    wait_until("the other rank has ended", || has_ended(talker));
    (running, reader)
}

#[test]
fn a_slow_reader_delays_only_the_launchers_exit() {
    let (mut running, mut reader) = kill_behind_a_full_stdout();
    let reading = std::thread::spawn(move || reader.read_to_end(&mut Vec::new()).unwrap());
    running.finish().expect(137, &["rank 1 was killed by SIGKILL"]);
    // What `yes` wrote is bounded by two pipes and the launcher's buffer, on pages of any size.
    assert!((1..4 << 20).contains(&reading.join().unwrap()));
}

#[test]
fn a_signal_ends_the_wait_for_a_reader() {
    let (mut running, _reader) = kill_behind_a_full_stdout();
    running.signal(Signal::TERM);
    assert_ne!(running.finish().status, 0);
}
