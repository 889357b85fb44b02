// Memory whose contents are known: heaps-c KIND MIB MILLISECONDS_PER_MIB. It takes that much, prints
// what mallinfo2 counts and "ready", and waits for its input to end.
//
//   arenas  threads that each free nearly all that they took, and stay
//   blocks  blocks of 4 KiB that are kept
//   block   one block, which is filled bit by bit
#define _GNU_SOURCE
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MIB = 1 << 20, BLOCK = 4096, MIB_PER_THREAD = 8 };

static sem_t done;
static void *volatile kept;

static void *filled(size_t bytes) { return kept = memset(malloc(bytes), 1, bytes); }

// The blocks that stay keep the arena from shrinking.
static void *resize_image(void *number) {
    char name[16];
    snprintf(name, sizeof name, "resizer-%d", (int)(long)number);
    pthread_setname_np(pthread_self(), name);
    void *tiles[MIB_PER_THREAD * MIB / BLOCK];
    int count = sizeof tiles / sizeof *tiles;
    for (int index = 0; index < count; index++) tiles[index] = filled(BLOCK);
    for (int index = 0; index < count; index++)
        if (index % 8 != 7) free(tiles[index]);
    sem_post(&done);
    pause();
    return NULL;
}

int main(int count, char **arguments) {
    if (count != 4) return 2;
    const char *kind = arguments[1];
    long mebibytes = atol(arguments[2]);
    char *block = strcmp(kind, "block") == 0 ? malloc(mebibytes * MIB) : NULL;
    sem_init(&done, 0, 0);
    mallopt(M_ARENA_MAX, 64);
    for (long taken = 0; taken < mebibytes; taken++) {
        pthread_t thread;
        if (block) {
            kept = memset(block + taken * MIB, 1, MIB); // one block
        } else if (strcmp(kind, "blocks") == 0) {
            for (int index = 0; index < MIB / BLOCK; index++) filled(BLOCK);
        } else if (taken % MIB_PER_THREAD == 0) {
            pthread_create(&thread, NULL, resize_image, (void *)taken);
            sem_wait(&done);
        }
        usleep(1000 * atoi(arguments[3]));
    }
    struct mallinfo2 info = mallinfo2();
    printf("free %zu\nblocks %zu\nready\n", info.fordblks, info.uordblks + info.hblkhd);
    fflush(stdout);
    return getchar() != EOF;
}
