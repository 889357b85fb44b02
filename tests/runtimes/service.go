// A service in Go. Each job takes a size in MiB.
//
//	cache   keeps that much alive, and replaces it again and again
//	leak    keeps that much a second, for ever
package main

import (
	"os"
	"strconv"
	"time"
)

const mib = 1 << 20

func block(bytes int) []byte {
	block := make([]byte, bytes)
	for offset := 0; offset < bytes; offset += 4096 {
		block[offset] = 1
	}
	return block
}

func cache(mebibytes int) {
	entries := make([][]byte, mebibytes)
	for request := 0; request < 4*mebibytes; request++ {
		entries[request%mebibytes] = block(mib)
		time.Sleep(25 * time.Millisecond)
	}
}

func leak(mebibytes int) {
	var kept [][]byte
	for {
		kept = append(kept, block(mebibytes*mib))
		time.Sleep(time.Second)
	}
}

func main() {
	mebibytes, err := strconv.Atoi(os.Args[2])
	if err != nil {
		panic(err)
	}
	map[string]func(int){"cache": cache, "leak": leak}[os.Args[1]](mebibytes)
}
