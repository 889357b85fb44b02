// Built with heaps.go, this puts C's code beside Go's, and has the system's linker link them.
package main

// int nothing(void) { return 0; }
import "C"

func init() { C.nothing() }
