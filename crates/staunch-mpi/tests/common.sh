# shellcheck shell=bash disable=SC2034 # the scripts that source this use its variables
# What the scripts in this folder share. Each tests an installed tree, named by its first argument.

tests=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
checkout=$(realpath "$tests/../../..")
# Third-party programs are kept here between runs.
peers=${STAUNCH_PEERS:-${XDG_CACHE_HOME:-$HOME/.cache}/staunch-peers}
passed=0
failed=0

# start USAGE ARGUMENT...: sets `prefix`, and makes the folder `scratch`.
start() {
    if [[ ! -x ${2:-}/bin/mpiexec ]]; then
        echo "usage: ${0##*/} $1, after make install PREFIX=PREFIX" >&2
        exit 2
    fi
    prefix=$(realpath "$2")
    make_scratch
}

make_scratch() {
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
}

# limited COMMAND...: a job ends with its launcher, so this leaves nothing behind.
limited() {
    timeout --verbose --foreground --kill-after=5 "${TEST_TIMEOUT:-120}" "$@"
}

# verdict WHAT COMMAND...: counts one check. `set -e` does not hold inside COMMAND.
verdict() {
    if "${@:2}"; then
        echo "ok      $1"
        passed=$((passed + 1))
    else
        echo "FAILED  $1"
        failed=$((failed + 1))
    fi
}

# recovers COMMAND...: it runs an example in which one rank is killed and the rest go on.
recovers() {
    local output status=0
    output=$("$@" 2>&1) || status=$?
    echo "$output"
    [[ $status == 0 && $output == *'was killed by SIGKILL'* ]]
}

finish() {
    echo "${0##*/}: $passed passed, $failed failed"
    ((failed == 0))
}

# cached FOLDER FUNCTION: unless FOLDER has been made, `FUNCTION FOLDER` makes it, one run at a time.
cached() {
    mkdir -p "$(dirname "$1")"
    (
        flock 9
        if [[ -e $1/.complete ]]; then exit; fi
        echo "making $1"
        rm -rf "$1"
        "$2" "$1"
        touch "$1/.complete"
    ) 9>"$(dirname "$1")/.lock"
}
