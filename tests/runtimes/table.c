/* A long string, which costs a compiler much memory and little time. The Makefile sets TEXT. */
#define TIMES_8(text) text text text text text text text text
#define LINE TIMES_8("0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef")
#define BLOCK TIMES_8(TIMES_8(TIMES_8(LINE LINE)))

const unsigned long length = sizeof(TEXT);
