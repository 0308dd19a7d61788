//! The command line, what a rank inherits, and the PMI service.

use crate::harness::{run, run_shell, sorted};

#[test]
fn ranks_learn_their_place_and_exchange_values() {
    let outcome = run(
        2,
        r#"init; put k$PMI_RANK "from $PMI_RANK"; barrier
           get k$((1 - PMI_RANK)); echo "$PMI_RANK/$PMI_SIZE $reply"
           if is 0; then
             get PMI_process_mapping; echo $reply; get absent; echo $reply
             ask cmd=get_appnum; echo $reply; ask cmd=get_universe_size; echo $reply
           fi; finalize"#,
    );
    let expected = [
        "0/2 cmd=get_result rc=0 value=from 1",
        "1/2 cmd=get_result rc=0 value=from 0",
        "cmd=appnum rc=0 appnum=0",
        "cmd=get_result rc=-1 msg=key_not_found",
        "cmd=get_result rc=0 value=(vector,(0,1,2))",
        "cmd=universe_size rc=0 size=2",
    ];
    assert_eq!(sorted(&outcome.expect(0, &[]).out), expected);
}

#[test]
fn many_ranks_start_under_a_low_soft_limit_and_keep_it() {
    let outcome = run_shell(
        r#"ulimit -Sn 64; exec "$STAUNCH" run -n 256 sh -c '. ./rank.sh; start end-job; ulimit -Sn; finalize'"#,
    );
    assert_eq!(outcome.expect(0, &[]).out, "64\n".repeat(256));
}

#[test]
fn more_ranks_than_a_host_can_have_are_refused_before_any_starts() {
    run_shell(r#"exec "$STAUNCH" run -n 4097 true"#)
        .expect(1, &["a host can have at most 4096 ranks, and this job has 4097"]);
}

#[test]
fn a_low_hard_limit_is_explained() {
    let fix = staunch_runtime::RAISE_DESCRIPTOR_LIMIT;
    let line =
        format!("100 ranks need 632 open files, but the hard limit is 64 (ulimit -Hn); {fix}");
    run_shell(r#"ulimit -n 64; exec "$STAUNCH" run -n 100 true"#).expect(1, &[&line]);
}

#[test]
fn ranks_inherit_our_descriptors_and_only_two_of_the_launchers() {
    let count = |launcher| {
        let outcome = run_shell(&format!("exec 7<rank.sh; exec {launcher} ls -l /proc/self/fd"));
        outcome.out.matches("->").count()
    };
    assert_eq!(count(r#""$STAUNCH" run -n 3"#), 3 * (count("") + 2));
}

#[test]
fn options_after_the_program_are_the_programs() {
    let outcome = run_shell(r#"exec "$STAUNCH" run -n 1 printf '%s,' -n 3 --help -- --bind-to ''"#);
    assert_eq!(outcome.expect(0, &[]).out, "-n,3,--help,--,--bind-to,,");
}

#[test]
fn bad_arguments_are_refused() {
    for arguments in
        ["-n 0 true", "-n x true", "-n 2", "true", "-n 1 --bind-to x true", "-n 1 --x true"]
    {
        let outcome = run_shell(&format!(r#"exec "$STAUNCH" run {arguments}"#));
        assert!(outcome.status == 2 && outcome.err.starts_with("error: "), "{outcome:?}");
    }
}

#[test]
fn a_program_that_cannot_run_gets_one_message() {
    run_shell(r#"exec "$STAUNCH" run -n 8 ./absent"#)
        .expect(127, &["cannot run ./absent: No such file or directory (os error 2)"]);
    run_shell(r#"exec "$STAUNCH" run -n 8 ./rank.sh"#)
        .expect(126, &["cannot run ./rank.sh: Permission denied (os error 13)"]);
}

#[test]
fn breaking_the_protocol_ends_the_job() {
    for (script, problem) in [
        ("tell hello", r#"no `cmd` in "hello""#),
        ("barrier", r#"a request before init in "cmd=barrier_in""#),
        ("printf %03000d 0 >&$PMI_FD", "a line is longer than 2048 bytes"),
        ("init; while tell cmd=get_maxes; do :; done", "it does not read its replies"),
    ] {
        run(2, &format!("if is 1; then trap '' PIPE; {script}; fi; idle"))
            .expect(1, &[&format!("rank 1: PMI protocol error: {problem}")]);
    }
}

/// The CPUs that each rank may use.
fn cpus(options: &str) -> Vec<Vec<usize>> {
    let line = format!(r#"exec "$STAUNCH" run {options} grep Cpus_allowed_list /proc/self/status"#);
    let range = |text: &str| {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        first.parse::<usize>().unwrap()..=last.parse().unwrap()
    };
    let list = |line: &str| line.split_once('\t').unwrap().1.split(',').flat_map(range).collect();
    run_shell(&line).expect(0, &[]).out.lines().map(list).collect()
}

#[test]
fn binding_gives_disjoint_cores_or_leaves_ranks_free() {
    let allowed: Vec<_> = core_affinity::get_core_ids().unwrap().iter().map(|cpu| cpu.id).collect();
    let too_many = allowed.len() + 1;
    assert_eq!(cpus("-n 2 --bind-to none"), vec![allowed.clone(); 2]);
    assert_eq!(cpus(&format!("-n {too_many}")), vec![allowed.clone(); too_many]);

    let refusal = run_shell(&format!(r#"exec "$STAUNCH" run -n {too_many} --bind-to core true"#));
    assert_eq!(refusal.status, 1);
    let cores: usize = refusal.err.rsplit(' ').nth(2).unwrap().parse().unwrap();
    let within_quota = cores.min(std::thread::available_parallelism().unwrap().get());
    let mut used = cpus(&format!("-n {cores} --bind-to core")).concat();
    used.sort_unstable();
    assert_eq!(used, allowed);
    let shares = cpus(&format!("-n {within_quota}")).concat();
    assert_eq!(shares.iter().collect::<std::collections::HashSet<_>>().len(), shares.len());
}
