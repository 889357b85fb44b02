/* Runs out of memory through 1,000 call sites, with 15 inlined calls at each. SOURCE is the path that
   its debugging information gives for all of them. */

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SITES = 1000, DEPTH = 28, BYTES = 256 << 10 };

static void (*volatile sites[SITES])(int);
static void *volatile kept;
static volatile int returns;

#line 1 SOURCE
#define INLINE static inline __attribute__((always_inline)) void

INLINE level0(int depth) {
    if (depth > 0) {
        sites[rand() % SITES](depth - 1);
    } else {
        kept = memset(malloc(BYTES), 1, BYTES);
    }
    returns++;
}

#define LEVEL(outer, inner) INLINE level##outer(int depth) { level##inner(depth); }
LEVEL(1, 0) LEVEL(2, 1) LEVEL(3, 2) LEVEL(4, 3) LEVEL(5, 4) LEVEL(6, 5) LEVEL(7, 6)
LEVEL(8, 7) LEVEL(9, 8) LEVEL(10, 9) LEVEL(11, 10) LEVEL(12, 11) LEVEL(13, 12) LEVEL(14, 13)

#define TEN(each, n) each(n##0) each(n##1) each(n##2) each(n##3) each(n##4) \
    each(n##5) each(n##6) each(n##7) each(n##8) each(n##9)
#define HUNDRED(each, n) TEN(each, n##0) TEN(each, n##1) TEN(each, n##2) TEN(each, n##3) \
    TEN(each, n##4) TEN(each, n##5) TEN(each, n##6) TEN(each, n##7) TEN(each, n##8) TEN(each, n##9)
#define THOUSAND(each) HUNDRED(each, 10) HUNDRED(each, 11) HUNDRED(each, 12) HUNDRED(each, 13) \
    HUNDRED(each, 14) HUNDRED(each, 15) HUNDRED(each, 16) HUNDRED(each, 17) HUNDRED(each, 18) \
    HUNDRED(each, 19)

#define DEFINE(n) static void site##n(int depth) { level14(depth); returns += n; }
THOUSAND(DEFINE)

int main(void) {
#define LIST(n) sites[n - SITES] = site##n;
    THOUSAND(LIST)
    for (;;) {
        sites[0](DEPTH);
        usleep(5000);
    }
}
