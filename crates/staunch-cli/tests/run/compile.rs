//! The commands that the compiler wrappers make. The C library's tests build programs with them.

use crate::harness::{Outcome, run_shell};

const LINK: &str = "-L./lib -Xlinker -rpath -Xlinker ./lib -Wl,--enable-new-dtags -lmpi_abi";

/// Runs `line` in an installed tree, whose path is shown as a dot.
fn installed(line: &str) -> Outcome {
    run_shell(&format!(
        r#"mkdir bin include; touch include/mpi.h; cp "$STAUNCH" bin; PATH=$PWD/bin:$PATH
        ln -s staunch bin/mpicc; ln -s staunch bin/mpicxx; unset STAUNCH_CC STAUNCH_CXX
        {line} >said; status=$?; sed "s|$(pwd -P)|.|g" said; exit $status"#
    ))
}

#[track_caller]
fn prints(line: &str, expected: &str) {
    assert_eq!(installed(line).expect(0, &[]).out.trim_end(), expected);
}

#[test]
fn show_gives_the_whole_command() {
    prints("mpicc -show", &format!("cc -I./include {LINK}"));
    prints("staunch cc -show", &format!("cc -I./include {LINK}"));
    prints("mpicxx a.cc --showme -Xlinker -E", &format!("c++ -I./include a.cc -Xlinker -E {LINK}"));
    prints("mpicc --showme:compile", "-I./include");
    prints("mpicc -showme:link", LINK);
}

#[test]
fn show_quotes_for_a_shell() {
    prints(
        r#"mpicc -show -c '-Ia b' '-DA="$b"' ''"#,
        r#"cc -I./include -c -I"a b" "-DA=\"\$b\"" """#,
    );
}

#[test]
fn link_flags_are_added_only_to_link() {
    prints("STAUNCH_CC=echo mpicc a.c", &format!("-I./include a.c {LINK}"));
    for flags in ["-c a.c", "-S a.c", "a.c -E", "-MM a.c", "-fsyntax-only a.c", "-v"] {
        prints(&format!("STAUNCH_CC=echo mpicc {flags}"), &format!("-I./include {flags}"));
    }
}

#[test]
fn the_compiler_can_be_chosen() {
    prints("STAUNCH_CXX='echo cached' mpicxx -c a.cc", "cached -I./include -c a.cc");
    installed("STAUNCH_CC=false mpicc a.c").expect(1, &[]);
    let missing = "cannot run absent: No such file or directory (os error 2); \
                   STAUNCH_CC chooses the compiler";
    installed("STAUNCH_CC=absent mpicc a.c").expect(1, &[missing]);
}

#[test]
fn a_launcher_without_the_library_says_so() {
    let outcome = installed("rm include/mpi.h; staunch cc a.c");
    assert!(outcome.status == 1 && outcome.err.contains("mpi.h is missing"), "{outcome:?}");
}
