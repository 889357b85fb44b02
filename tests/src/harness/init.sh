#!/bin/sh
/bin/busybox --install -s /bin
export PATH=/bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mkdir /dev/shm
mount -t tmpfs -o size=100% tmpfs /dev/shm
chmod 1777 /tmp
hostname guest
# It would unmap arguments by chance. One scenario turns it on.
echo 0 >/proc/sys/kernel/numa_balancing

if grep -q oomwhy.cgroup=v1 /proc/cmdline; then
    mount -t tmpfs tmpfs /sys/fs/cgroup
    mkdir /sys/fs/cgroup/memory
    mount -t cgroup -o memory memory /sys/fs/cgroup/memory
    echo 1 >/sys/fs/cgroup/memory/memory.use_hierarchy
else
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    echo +memory +cpuset >/sys/fs/cgroup/cgroup.subtree_control
fi

# Debian's cloud kernel for x86-64 has the drivers built in.
if [ -d /lib/modules ]; then
    depmod
    for driver in crc32c_generic crct10dif_generic crc64_rocksoft_generic nvme ext4; do
        modprobe -q $driver
    done
fi
# The disk's second namespace is for swap. A kernel without the drivers has neither.
for _ in $(seq 200); do
    if [ -b /dev/nvme0n1 ] && [ -b /dev/nvme0n2 ] || [ ! -d /sys/bus/pci/drivers/nvme ]; then
        break
    fi
    sleep 0.3
done
# Newer kernels number them in the order that they answer.
if grep -qx 2 /sys/block/nvme0n1/nsid; then
    mv /dev/nvme0n1 /dev/second
    mv /dev/nvme0n2 /dev/nvme0n1
    mv /dev/second /dev/nvme0n2
fi
mount -t ext4 /dev/nvme0n1 /disk

exec 3<>"/dev/$(sed 's/.*oomwhy.line=//' /proc/cmdline)"
stty raw -echo <&3
guest-shell <&3 >&3 &
# As process 1, this shell reaps the orphans, and runs what only process 1 can stand in for.
trap 'eval "$(cat /run/for-init)"' USR1
until wait; do :; done
