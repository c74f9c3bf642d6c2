// Streams on many TLS connections at once, into buffers on stacks that keep growing.
// Arguments: the port, the number of connections and the number of lines on each.
package main

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"sync"
)

// The frames make each goroutine meet its stack's limit at a different place inside Read.
//
//go:noinline
func readAt(depth int, conn *tls.Conn) bool {
	var buffer [200]byte
	if depth > 0 {
		return readAt(depth-1, conn) && buffer[depth%len(buffer)] == 0
	}
	count, err := conn.Read(buffer[:])
	if err != nil {
		panic(err)
	}
	return bytes.HasSuffix(buffer[:count], []byte("end\n"))
}

func stream(number int) {
	conn, err := tls.Dial("tcp", "127.0.0.1:"+os.Args[1], &tls.Config{InsecureSkipVerify: true})
	if err != nil {
		panic(err)
	}
	defer conn.Close()
	fmt.Fprintf(conn, "GET %d %s\n", number, os.Args[3])
	for turn := 0; ; turn++ {
		done := make(chan bool)
		go func() { done <- readAt(turn%40, conn) }()
		if <-done {
			return
		}
		if turn%100 == 99 {
			runtime.GC()
		}
	}
}

func main() {
	var all sync.WaitGroup
	count, _ := strconv.Atoi(os.Args[2])
	for number := 0; number < count; number++ {
		all.Add(1)
		go func(number int) {
			defer all.Done()
			stream(number)
		}(number)
	}
	all.Wait()
}
