/* Runs out of memory at known lines, seven parts to three. Each such line ends in its name.
   With an argument it stops after two rounds, and holds what it has. */

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MIB = 1 << 20 };

static void *volatile kept;

static inline void fill(size_t bytes) {
    kept = memset(malloc(bytes), 1, bytes); // cells
}

__attribute__((noinline)) static void load_cells(void) {
    /* As in Fortran, its callers are beyond large locals. */
    volatile char locals[8192];
    locals[0] = 0;
    fill(7 * MIB + locals[0]);
}

__attribute__((noinline)) static void build_index(void) {
    for (int entry = 0; entry < 3 * 1024; entry++) {
        kept = calloc(1, 1000); // index
    }
}

int main(int argc, char **argv) {
    (void)argv;
    for (int round = 0; argc == 1 || round < 2; round++) {
        load_cells();
        build_index();
    }
    pause();
}
