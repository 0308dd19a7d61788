//! The command line of `mpiexec`.

use crate::harness::{Outcome, run_shell, sorted};

/// In `line`, `show` is a program that prints its rank and then each argument, expanded.
fn mpiexec(line: &str) -> Outcome {
    run_shell(&format!(
        r#"ln -s "$STAUNCH" mpiexec; PATH=$PWD:$PATH; mkdir there
        printf '#!/bin/sh\neval "echo $PMI_RANK $*"\n' >show; chmod +x show
        unset STAUNCH_FT; INHERITED=yes exec mpiexec {line}"#
    ))
}

#[track_caller]
fn prints(line: &str, expected: &[&str]) {
    assert_eq!(sorted(&mpiexec(line).expect(0, &[]).out), expected);
}

#[test]
fn every_spelling_of_the_rank_count_works() {
    for flag in ["-n 2", "-np 2", "--np 2", "--np=2", "-n 2 --"] {
        prints(&format!("{flag} show"), &["0", "1"]);
    }
    prints("show", &["0"]);
}

#[test]
fn flags_after_the_program_are_its_own() {
    prints("-n 1 show --help -n 3", &["0 --help -n 3"]);
}

#[test]
fn each_program_has_its_own_variables_and_directory() {
    prints(
        "-env A first -genv A all -x B=b=c -x INHERITED -wdir there \
         show '$A $B $INHERITED ${PWD##*/}' : -n 2 -genv C=late -env D '' show '$A $B $C ${D-unset}'",
        &["0 first b=c yes there", "1 all late", "2 all late"],
    );
}

#[test]
fn fault_tolerance_and_the_handler_reach_every_program() {
    for (flags, expected) in [
        ("--with-ft ulfm --initial-errhandler return", "on mpi_errors_return"),
        ("--with-ft=mpi -initial-errhandler MPI_ERRORS_ABORT", "on mpi_errors_abort"),
        ("--with-ft no --initial-errhandler=fatal", "off mpi_errors_are_fatal"),
    ] {
        let line = format!("{flags} true : show '$STAUNCH_FT $STAUNCH_INITIAL_ERRHANDLER'");
        prints(&line, &[&format!("1 {expected}")]);
    }
}

#[test]
fn with_ft_takes_every_value_of_the_variable() {
    let values = staunch_runtime::settings::FT.description.split('`').skip(1).step_by(2);
    assert!(values.clone().any(|value| value == "fail-atomic"));
    for value in values {
        prints(&format!("--with-ft {value} show '$STAUNCH_FT'"), &[&format!("0 {value}")]);
    }
}

#[test]
fn flags_that_other_launchers_need_are_accepted() {
    prints("--oversubscribe --allow-run-as-root -disable-auto-cleanup --bind-to none show", &["0"]);
}

#[test]
fn binding_reaches_the_job() {
    let outcome = mpiexec("--bind-to core -n 1 nproc --all");
    let too_many = outcome.expect(0, &[]).out.trim().parse::<u32>().unwrap() + 1;
    assert!(mpiexec(&format!("--bind-to core -n {too_many} true")).err.contains("a core for each"));
}

#[test]
fn help_and_version_are_printed() {
    assert!(mpiexec("--help").expect(0, &[]).out.contains("--with-ft"));
    assert!(mpiexec("--version").expect(0, &[]).out.starts_with("mpiexec (Staunch) "));
}

#[test]
fn a_mistake_gets_one_line_and_starts_nothing() {
    for (line, message) in [
        ("show : --hostfile hosts show", "--hostfile is not a flag that Staunch knows"),
        ("-n 0 show", r#"-n needs a number from 1 up, not "0""#),
        ("-np show", r#"-np needs a number from 1 up, not "show""#),
        ("-env A", "-env needs a value"),
        ("-x =b show", r#"-x needs a variable's name, not "=b""#),
        (
            "--with-ft yes show",
            r#"--with-ft needs one of ulfm, mpi, no, off, on, fatal, return, fail-atomic, interactive, not "yes""#,
        ),
        ("--oversubscribe=no show", "--oversubscribe takes no value"),
        ("", "a program to run is missing"),
        ("show :", "a program to run is missing"),
    ] {
        let outcome = mpiexec(line);
        outcome.expect(2, &[&format!("{message}; see mpiexec --help")]);
        assert_eq!((outcome.out.as_str(), outcome.err.lines().count()), ("", 1));
    }
}
