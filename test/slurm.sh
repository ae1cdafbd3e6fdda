#!/bin/bash
# Runs a command beside a Slurm of one node. Both are in namespaces of their own, for the network,
# mounts, processes and the host's name, so nothing is reachable from outside or is left behind.
set -eu

if [ "${IN_SLURM_NAMESPACES:-}" != 1 ]; then
	IN_SLURM_NAMESPACES=1 exec unshare --net --uts --mount --pid --fork --kill-child --mount-proc "$0" "$@"
fi

hostname localhost
ip link set lo up
# Slurm's resolver takes no address at all unless the machine has one besides 127.0.0.1.
ip address add 127.0.0.2/8 dev lo
mount -t tmpfs -o mode=755 none /run
state=/run/slurm-test
mkdir -p /run/munge $state/{controller,node}

head -c 128 /dev/urandom >$state/munge.key
chmod 600 $state/munge.key
munged --force --key-file $state/munge.key --log-file $state/munge.log --seed-file $state/munge.seed

export SLURM_CONF=$state/slurm.conf
cat >$SLURM_CONF <<CONF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
SlurmctldLogFile=$state/slurmctld.log
SlurmdLogFile=$state/slurmd.log
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
MpiDefault=none
NodeName=localhost NodeAddr=127.0.0.1 CPUs=8
PartitionName=all Nodes=localhost Default=YES
CONF
slurmctld
slurmd

for _ in {1..100}; do
	if [ "$(sinfo --noheader --format %T)" = idle ]; then
		"$@"
		exit
	fi
	sleep 0.2
done
cat $state/*.log >&2
exit 1
