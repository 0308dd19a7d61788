//! A slip of the keyboard gets one message, which offers the right word. The ranks are `staunch bench`.

use crate::harness::{Outcome, run_shell};

fn bench_with(settings: &str) -> Outcome {
    run_shell(&format!(r#"{settings} exec "$STAUNCH" run -n 4 "$STAUNCH" bench --time 1ms"#))
}

#[track_caller]
fn assert_said_once(outcome: &Outcome, name: &str, hint: &str) {
    let lines: Vec<_> = outcome.err.lines().filter(|line| line.contains(name)).collect();
    assert!(matches!(lines[..], [line] if line.contains(hint)), "{outcome:?}");
}

#[test]
fn a_mistyped_value_ends_the_job() {
    for (name, value, meant) in [
        ("STAUNCH_RAILS", "shm,tpc", "tcp"),
        ("STAUNCH_PARTITION", "Majorty", "majority"),
        ("STAUNCH_FT", "fail_atomic", "fail-atomic"),
        ("STAUNCH_DEADLINE", "nevr", "never"),
        ("STAUNCH_LOG", "inof", "info"),
    ] {
        let outcome = bench_with(&format!("{name}={value}"));
        assert_said_once(&outcome, name, &format!("; did you mean `{meant}`?"));
        assert_eq!(outcome.status, 1);
    }
}

#[test]
fn a_mistyped_name_is_a_warning_whichever_ranks_have_it() {
    let some =
        r#"[ $PMI_RANK -lt 2 ] || export staunch_rails=tcp; exec "$STAUNCH" bench --time 1ms"#;
    let outcome =
        run_shell(&format!(r#"STAUNCH_DEADLIN=1s exec "$STAUNCH" run -n 4 sh -c '{some}'"#));
    assert_said_once(&outcome, "STAUNCH_DEADLIN ", "did you mean `STAUNCH_DEADLINE`?");
    assert_said_once(&outcome, "staunch_rails ", "did you mean `STAUNCH_RAILS`?");
    assert_eq!(outcome.status, 0);
}

#[test]
fn a_mistyped_program_or_flag_starts_nothing() {
    for (line, status, hint) in [
        (r#""$STAUNCH" run -n 8 ./rank.hs"#, 127, "did you mean `./rank.sh`?"),
        (r#""$STAUNCH" run -n 8 rank.sh"#, 127, "did you mean `./rank.sh`?"),
        (r#"mkdir b; : >b/solver; PATH=$PWD/b "$STAUNCH" run -n 8 sovler"#, 127, "mean `solver`?"),
        (r#"echo '#!/absent' >x; chmod +x x; "$STAUNCH" run -n 8 ./x"#, 127, "its interpreter"),
        (r#""$STAUNCH" run -np 8 true"#, 2, "did you mean `-n`?"),
        (r#""$STAUNCH" run --bindto core -n 8 true"#, 2, "'--bind-to'"),
        (r#"ln -s "$STAUNCH" mpiexec; ./mpiexec --with-tf ulfm true"#, 2, "mean `--with-ft`?"),
        (r#"ln -s "$STAUNCH" mpiexec; ./mpiexec -usiez 4 true"#, 2, "mean `-usize`?"),
        (r#"ln -s "$STAUNCH" mpiexec; ./mpiexec --with-ft ufml true"#, 2, "one of ulfm"),
        (r#"ln -s "$STAUNCH" mpiexec; ./mpiexec --with-ft uflm true"#, 2, "mean `ulfm`?"),
    ] {
        let outcome = run_shell(line);
        assert_said_once(&outcome, hint, "");
        assert_eq!(outcome.status, status, "{outcome:?}");
    }
}

#[test]
fn a_mistake_keeps_its_status_when_stderr_takes_nothing() {
    for (line, status) in [
        (r#"ln -s "$STAUNCH" mpiexec; ./mpiexec --absent"#, 2),
        (r#"STAUNCH_CC=./absent "$STAUNCH" cc"#, 1),
        (r#""$STAUNCH" status $$"#, 1),
        (r#""$STAUNCH" timeline absent"#, 1),
        (r#""$STAUNCH" run -n 1 ./absent"#, 127),
    ] {
        assert_eq!(run_shell(&format!("{line} 2>/dev/full")).status, status, "{line}");
    }
}
