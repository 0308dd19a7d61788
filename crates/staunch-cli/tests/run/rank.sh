# shellcheck shell=sh
# What the tests' ranks are made of. They run in the test's own directory.

tell() { echo "$1" >&"$PMI_FD"; }
ask() { tell "$1" && read -r reply <&"$PMI_FD"; }

init() {
    ask 'cmd=init pmi_version=1 pmi_subversion=1'
    ask cmd=get_my_kvsname
    store=${reply##*=}
}
put() { ask "cmd=put kvsname=$store key=$1 value=$2"; }
get() { ask "cmd=get kvsname=$store key=$1"; }
barrier() { ask cmd=barrier_in; }
finalize() { ask cmd=finalize; }

# The whole of start-up, with the policy $1.
start() {
    init
    if is 0; then put staunch-on-death "$1"; fi
    barrier
}

is() { [ "$PMI_RANK" = "$1" ]; }
die() { kill -"${1:-KILL}" $$; }

# Records a process id (this shell's, or $2) under the name $1.
mark() { echo "${2:-$$}" >"$1.new" && mv "$1.new" "$1"; }
await() { until [ -e "$1" ]; do sleep 0.01; done; }
await_end() {
    await "$1"
    while [ -e "/proc/$(cat "$1")" ]; do sleep 0.01; done
}

# Waits for ever, running traps. It starts no process that a signal would also reach.
idle() {
    mkfifo "idle.$$"
    mark "ready$PMI_RANK"
    while :; do read -r _ <>"idle.$$"; done
}

# Runs $1 as a child, with these functions.
wrap() { sh -c ". ./rank.sh; $1"; }
