#!/bin/sh
# redis.sh JOB MIB [OPTION...] starts Redis as a cache with the options, and is its client.
#
#   fill    adds MIB a second of new keys, 240 MiB in all
#   save    holds MIB, and writes to every key during a background save
set -eu
job=$1 mebibytes=$2
shift 2

redis-server --port 0 --unixsocket /tmp/redis --dir /disk --save '' --loglevel nothing \
    --maxmemory-policy allkeys-lru --rdb-key-save-delay 20000 "$@" &
server=$!
trap 'kill -9 $server; wait' EXIT
redis() {
    redis-cli -e -s /tmp/redis "$@" >/dev/null
}
until redis ping; do
    kill -0 $server
    sleep 1
done

# Runs a command on each key, of 8 KiB, from one MiB of keys up to another.
for_keys() {
    redis eval "local value = string.rep('x', 8000)
        for key = $1 * 128, $2 * 128 - 1 do redis.call($3) end" 0
}
if [ "$job" = fill ]; then
    for filled in $(seq 0 "$mebibytes" 240); do
        for_keys "$filled" $((filled + mebibytes)) "'set', key, value"
        sleep 1
    done
else
    for_keys 0 "$mebibytes" "'set', key, value"
    sleep 40
    redis bgsave
    for_keys 0 "$mebibytes" "'setrange', key, 0, value"
    sleep 2
    # The kernel may have chosen the child, which the server outlives.
    redis-cli -s /tmp/redis info persistence | grep -q rdb_bgsave_in_progress:1
fi
