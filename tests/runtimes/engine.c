// A library that works in a thread of its own, as data engines do, while its caller waits.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void *volatile kept;

static void *scan(void *unused) {
    for (;;) {
        kept = memset(malloc(1 << 20), 1, 1 << 20);
        usleep(20000);
    }
    return unused;
}

void run_query(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, scan, NULL);
    pthread_join(thread, NULL);
}
