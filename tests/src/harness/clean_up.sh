#!/bin/sh
# Ends every process in a cgroup below $CG, and removes the cgroups and files that a scenario made.
find "$CG" -mindepth 1 -depth -type d | while read -r cgroup; do
    until rmdir "$cgroup" 2>/dev/null; do
        xargs -r kill -9 <"$cgroup/cgroup.procs" 2>/dev/null || :
        sleep 0.05
    done
done
rm -rf /dev/shm/* /disk/* /tmp/*
swapoff /dev/nvme0n2 2>/dev/null || :
echo 0 >/proc/sys/vm/oom_kill_allocating_task
echo 1 >/proc/sys/vm/oom_dump_tasks
echo 0 >/proc/sys/kernel/numa_balancing || :
