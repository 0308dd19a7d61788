//! The commands that run no job: `doctor`, `completions`, and `status` with nothing to ask.

use serde_json::Value;

use crate::harness::run_shell;

/// The status, and the finding with this name.
fn finding(settings: &str, name: &str) -> (i32, Value) {
    let outcome =
        run_shell(&format!(r#"{settings} STAUNCH_INTERFACE=lo exec "$STAUNCH" doctor --json"#));
    let report: Value = serde_json::from_str(&outcome.out).unwrap();
    assert_eq!(report["version"], 1);
    let found = report["findings"].as_array().unwrap().iter().find(|it| it["name"] == name);
    (outcome.status, found.unwrap_or_else(|| panic!("no {name} in {report:#}")).clone())
}

#[test]
fn the_doctor_finds_what_a_job_would() {
    for (settings, name, status, verdict, detail) in [
        ("", "within a host", 0, "ok", "shm"),
        ("", "tcp", 0, "ok", "127.0.0.1"),
        ("STAUNCH_RAILS=TCP", "within a host", 0, "ok", "tcp, as the first in STAUNCH_RAILS"),
        ("STAUNCH_RAILS=shm", "between hosts", 0, "warning", "no rail in STAUNCH_RAILS reaches"),
        ("STAUNCH_RAILS=verbs STAUNCH_DEVICE=absent0", "within a host", 1, "problem", "verbs"),
        ("STAUNCH_DEADLINE=5", "STAUNCH_DEADLINE", 1, "problem", "a time with a unit"),
        ("STAUNCH_RAIL=tcp", "unknown", 1, "problem", "did you mean `STAUNCH_RAILS`?"),
        ("SLURM_STEP_NUM_TASKS=2", "this process", 1, "problem", "--mpi=pmi2"),
        ("mkdir b; : >b/srun; PATH=$PWD/b", "Slurm", 0, "ok", "srun --mpi=pmi2"),
        ("PATH=/absent", "Slurm", 0, "absent", "not in PATH"),
        ("ulimit -f 64;", "shm", 1, "problem", "ulimit -f"),
    ] {
        let (ended, found) = finding(settings, name);
        let is_said = found["detail"].as_str().unwrap().contains(detail);
        assert!(ended == status && found["verdict"] == verdict && is_said, "{settings}: {found}");
    }
}

#[test]
fn a_low_limit_comes_with_its_fix() {
    let (status, found) = finding("ulimit -n 100;", "open files");
    assert!(status == 0 && found["verdict"] == "warning", "{found}");
    let table = run_shell(r#"ulimit -n 100; STAUNCH_INTERFACE=lo exec "$STAUNCH" doctor"#).out;
    let fix = format!("fix: {}\n", found["fix"].as_str().unwrap());
    assert!(table.contains("WARNING  open files") && table.contains(&fix), "{table}");
}

#[test]
fn bash_completes_commands_and_flags() {
    let complete = |words: &str| {
        let script = format!(
            r#"source <("$STAUNCH" completions bash); COMP_WORDS=({words}); \
               COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); \
               _staunch staunch "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[*]}}""#
        );
        run_shell(&format!("exec bash -c '{script}'")).out
    };
    assert_eq!(complete("staunch doc"), "doctor\n");
    assert_eq!(complete("staunch run --bind-to c"), "core\n");
}

#[test]
fn status_says_when_there_is_no_rank_to_ask() {
    let outcome = run_shell(r#"exec "$STAUNCH" status $$"#);
    assert!(outcome.status == 1 && outcome.err.contains("no rank of yours runs"), "{outcome:?}");
}
