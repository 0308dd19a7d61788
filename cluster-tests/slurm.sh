# shellcheck shell=bash
# A real two-node Slurm that nothing outside the calling script can see. It needs root.

# isolate SCRIPT ARGUMENT...: runs the script again as the first process of new namespaces, so that
# all that it starts ends with it. There this returns, with loopback and one private address up.
isolate() {
    if (($$ != 1)); then
        local as_root=()
        ((EUID == 0)) || as_root=(sudo --preserve-env)
        exec "${as_root[@]}" unshare --net --uts --pid --kill-child --mount-proc "$@"
    fi
    export PATH=$PATH:/usr/sbin:/sbin
    trap 'exit 130' INT TERM
    hostname localhost
    ip link set lo up
    # Slurm resolves no name on a host whose only address is loopback.
    ip link add near type veth peer name far
    ip address add 10.77.0.1/24 dev near
    ip link set far up
    ip link set near up
}

# await COMMAND...: repeats it until it succeeds, for up to a minute.
await() {
    local until=$((SECONDS + 60))
    until "$@"; do
        if ((SECONDS > until)); then
            echo "timed out waiting for: $*" >&2
            return 1
        fi
        sleep 0.05
    done
}

nodes_are_idle() {
    [[ $(sinfo --noheader --format '%D %t' 2>/dev/null) == '2 idle' ]]
}

# start_slurm FOLDER: starts nodes n1 and n2, which keep their state and logs there. The tasks of
# each get its name as STAUNCH_HOST.
start_slurm() {
    local folder=$1
    mkdir -p "$folder"/{state,n1,n2}
    (umask 077 && head --bytes 128 /dev/urandom >"$folder/munge.key")
    munged --foreground --force --key-file "$folder/munge.key" --socket "$folder/munge" \
        --pid-file "$folder/munge.pid" --seed-file "$folder/munge.seed" &>"$folder/munge.log" &

    cat >"$folder/prolog" <<'END'
#!/bin/sh
echo "export STAUNCH_HOST=$SLURMD_NODENAME"
END
    chmod +x "$folder/prolog"

    export SLURM_CONF=$folder/slurm.conf
    cat >"$SLURM_CONF" <<END
ClusterName=staunch
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$folder/munge
StateSaveLocation=$folder/state
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdSpoolDir=$folder/%n
SlurmdPidFile=$folder/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
TaskProlog=$folder/prolog
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=n[1-2] NodeHostname=localhost NodeAddr=127.0.0.1 Port=[17001-17002] CPUs=4
PartitionName=p Nodes=ALL Default=YES State=UP
END
    await test -S "$folder/munge"
    slurmctld -D &>"$folder/slurmctld.log" &
    await grep -qs 'Running as primary' "$folder/slurmctld.log"
    slurmd -D -N n1 &>"$folder/n1.log" &
    slurmd -D -N n2 &>"$folder/n2.log" &
    await nodes_are_idle || { tail "$folder"/*.log >&2 && return 1; }
}

has_ended() {
    [[ -z $(squeue --noheader --jobs "$1") ]]
}

# batch ARGUMENT...: runs a job by sbatch, prints its output, and fails unless it completed.
batch() {
    local job
    # Its own --wait looks too seldom.
    job=$(sbatch --parsable --output batch.out "$@") || return
    await has_ended "$job" || scancel "$job"
    cat batch.out
    [[ $(squeue --noheader --states all --jobs "$job" --format %T) == COMPLETED ]]
}
