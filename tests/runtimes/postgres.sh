#!/bin/sh
# postgres.sh JOB COUNT [OPTION...] starts PostgreSQL with the options, and is its client.
#
#   scan    reads COUNT tables of 50 MB into shared_buffers
#   sort    sorts one of them in each of COUNT sessions, which stay open for a while
set -eu
job=$1 count=$2
shift 2
export PATH="$PATH:/usr/lib/postgresql/17/bin" PGHOST=/tmp PGDATABASE=postgres

postgres -D /disk/.postgres -c listen_addresses= -c unix_socket_directories=/tmp -c fsync=off \
    -c jit=off -c autovacuum=off -c max_parallel_workers=0 -c restart_after_crash=off "$@" &
server=$!
trap 'kill -INT $server; wait' EXIT
until pg_isready -q; do
    kill -0 $server
    sleep 1
done
sleep 5

sessions=
for number in $(seq "$count"); do
    if [ "$job" = scan ]; then
        psql -qc "SELECT pg_prewarm('pages$number')"
    else
        psql -qc "BEGIN; DECLARE sorted CURSOR FOR SELECT * FROM pages1 ORDER BY -id;
            MOVE 1 IN sorted; SELECT pg_sleep(15)" &
        sessions="$sessions $!"
    fi
    sleep 2
done
for session in $sessions; do
    wait "$session"
done
