#!/bin/sh
# The first process of a container that runs a Ray node and a driver, with no way out.
set -eu
umount /sys/fs/cgroup
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount --bind /var/tmp/container /mnt

# Without these Ray asks for a route to a public address, and for a cloud's metadata.
export RAY_USAGE_STATS_ENABLED=0 RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0
echo '{}' >~/ray_bootstrap_config.yaml
# Emulation is slow.
export RAY_health_check_failure_threshold=1000 RAY_worker_register_timeout_seconds=600 \
    RAY_agent_register_timeout_ms=600000 RAY_gcs_server_port_wait_time_s=600 \
    RAY_kill_idle_workers_interval_ms=0
export PYTHONPATH=/opt/lab/ray/site-packages PYTHONDONTWRITEBYTECODE=1
RAY_AUTH_TOKEN=$(cat /proc/sys/kernel/random/uuid)
export RAY_AUTH_TOKEN

python3 -m ray.scripts.scripts start --head --block --temp-dir=/mnt/moved --node-ip-address=127.0.0.1 \
    --num-cpus=4 --num-gpus=0 --no-monitor --include-log-monitor=false \
    --include-dashboard=false --object-store-memory=100000000 \
    --dashboard-agent-grpc-port=7001 --dashboard-agent-listen-port=7002 --metrics-export-port=7003 \
    --runtime-env-agent-port=7004 >/mnt/start.log 2>&1 &

# raylet gives up on an agent that takes over 15 s to write this file.
until ls /mnt/moved/session_2*/gcs_server_port_* >/dev/null 2>&1; do sleep 0.5; done
for file in /mnt/moved/session_2*/gcs_server_port_*; do
    echo -1 >"${file%/*}/dashboard_agent_listen_port_${file##*_}"
done
until grep -q 'Ray runtime started' /mnt/start.log; do sleep 1; done

mkfifo /mnt/orders
python3 /mnt/driver.py
wait
