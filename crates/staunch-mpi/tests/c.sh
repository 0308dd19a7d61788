# shellcheck shell=bash
# Compiling and running the tests in c/. Each runs once for every line of this form in its first comment:
#
#     run: MPIEXEC-FLAGS [-- ARGUMENTS] [=> STATUS [TEXT THAT STDERR MUST HOLD]]
#
# TEST_TIMEOUT is the limit for each run, in seconds. TEST_MPICC names another compiler wrapper.

# shellcheck source=crates/staunch-mpi/tests/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# run_once PROGRAM LINE
run_once() {
    local program=$1 line="$2 " expected=0 text='' status=0 flags arguments=()
    if [[ $line == *' => '* ]]; then read -r expected text <<<"${line#* => }"; fi
    line="${line%% => *} "
    read -ra flags <<<"${line%% -- *}"
    if [[ $line == *' -- '* ]]; then read -ra arguments <<<"${line#* -- }"; fi
    limited "$prefix/bin/mpiexec" "${flags[@]}" "$program" "${arguments[@]}" \
        </dev/null >"$scratch/out" 2>"$scratch/err" || status=$?
    if [[ $status == "$expected" && $(<"$scratch/err") == *"$text"* ]]; then return; fi
    cat "$scratch/out" "$scratch/err"
    echo "wanted status $expected${text:+ and \"$text\"}, and got status $status"
    return 1
}

# each_run FUNCTION [NAME...]: compiles each test (default: all) as $scratch/NAME, and calls
# `FUNCTION NAME LINE` for each of its runs.
each_run() {
    local visit=$1 name file line runs
    shift
    if (($# == 0)); then set -- "$tests"/c/*.c; fi
    for name in "$@"; do
        name=$(basename "$name" .c)
        file=$tests/c/$name.c
        mapfile -t runs < <(sed -En 's,^[/* ]*run: *,,; T end; s, *\*/,,; p; :end /^(#|$)/q' "$file")
        if ((${#runs[@]} == 0)); then
            verdict "$name: its first comment has a run: line" false
        elif "${TEST_MPICC:-$prefix/bin/mpicc}" -std=gnu11 -g -Wall -Wextra -Werror -pthread \
            -o "$scratch/$name" "$file" -lm; then
            for line in "${runs[@]}"; do "$visit" "$name" "$line"; done
        else
            verdict "$name: compiles" false
        fi
    done
}
