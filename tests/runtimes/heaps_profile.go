// Built with heaps.go, this makes the linker keep Go's heap profile. At the end it prints what the
// profile has for each function, which is exact with GODEBUG=memprofilerate=1.
package main

import (
	"fmt"
	"runtime"
	"strings"
)

func init() {
	atEnd = func() {
		records := make([]runtime.MemProfileRecord, 1000)
		count, _ := runtime.MemProfile(records, false)
		for _, record := range records[:count] {
			for _, call := range record.Stack() {
				if name := runtime.FuncForPC(call - 1).Name(); strings.HasPrefix(name, "main.") {
					fmt.Println(name, record.InUseBytes())
					break
				}
			}
		}
	}
}
