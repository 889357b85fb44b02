/* Many ordinary functions, so that a compiler's time goes to its optimiser. */
#define ROUTINE(id)                                                        \
    long routine_##id(const long *values, long *counts, int length) {      \
        long best = id;                                                    \
        for (int row = 0; row < length; row++) {                           \
            for (int column = row; column < length; column += 1 + id % 3) { \
                long value = values[row] * id + values[column];            \
                counts[value & 63] += value > best ? value / id : 1;       \
                best = value % 7 == 0 ? value : best;                      \
            }                                                              \
        }                                                                  \
        return best;                                                       \
    }
#define FOUR(id) ROUTINE(id##1) ROUTINE(id##2) ROUTINE(id##3) ROUTINE(id##4)
#define SIXTEEN(id) FOUR(id##1) FOUR(id##2) FOUR(id##3) FOUR(id##4)
#define SIXTY_FOUR(id) SIXTEEN(id##1) SIXTEEN(id##2) SIXTEEN(id##3) SIXTEEN(id##4)

SIXTY_FOUR(1)
