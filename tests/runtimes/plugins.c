/* plugins keep|close LIBRARY... loads each library and has it take some memory. Then it prints a
   line, closes them all after 3 s if it is to, and waits. With PLUGIN defined, it is such a library. */

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef PLUGIN
enum { BYTES = 512 << 10 };

void *volatile kept;

void take(void) {
    kept = memset(malloc(BYTES), 1, BYTES);
}
#else
int main(int argc, char **argv) {
    void *libraries[argc];
    for (int index = 2; index < argc; index++) {
        libraries[index] = dlopen(argv[index], RTLD_NOW);
        if (!libraries[index]) {
            return 1;
        }
        ((void (*)(void))dlsym(libraries[index], "take"))();
        usleep(20000);
    }
    puts("loaded");
    fflush(stdout);
    if (strcmp(argv[1], "close") == 0) {
        sleep(3);
        for (int index = 2; index < argc; index++) {
            dlclose(libraries[index]);
        }
    }
    pause();
}
#endif
