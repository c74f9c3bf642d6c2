// Reads in the ways that decide whether a Read stops. Arguments: the port and a scene.
package main

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"runtime"
	"syscall"
)

var settings = &tls.Config{InsecureSkipVerify: true}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// fragile panics in its next Read once `breaks` is set.
type fragile struct {
	net.Conn
	breaks bool
}

func (f *fragile) Read(buffer []byte) (int, error) {
	if f.breaks {
		f.breaks = false
		panic("broken")
	}
	return f.Conn.Read(buffer)
}

func dial() (*tls.Conn, *fragile) {
	inner := &fragile{Conn: must(net.Dial("tcp", "127.0.0.1:"+os.Args[1]))}
	return tls.Client(inner, settings), inner
}

//go:noinline
func drain(conn *tls.Conn) {
	defer func() { _ = recover() }()
	buffer := make([]byte, 100)
	for !bytes.HasSuffix(buffer[:must(conn.Read(buffer))], []byte("end\n")) {
	}
}

// burst prints how often its thread gave way, which each stop makes it do, while reading what had all arrived.
func burst() {
	runtime.LockOSThread()
	conn, inner := dial()
	fmt.Fprint(conn, "GET burst 1000\n")
	waiting := make([]byte, 1<<20)
	_ = must(inner.Conn.(*net.TCPConn).SyscallConn()).Read(func(fd uintptr) bool {
		count, _, _ := syscall.Recvfrom(int(fd), waiting, syscall.MSG_PEEK)
		return count > 0 && bytes.Contains(waiting[:count], []byte{23, 3, 3, 0, byte(len("end\n") + 17)})
	})
	var before, after syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_THREAD, &before)
	drain(conn)
	_ = syscall.Getrusage(syscall.RUSAGE_THREAD, &after)
	fmt.Println(after.Nvcsw - before.Nvcsw)
}

// panics leaves a Read that never returns, then reads another connection from the same place.
func panics() {
	for turn := 0; turn < 2; turn++ {
		conn, inner := dial()
		fmt.Fprintf(conn, "GET %d 50\n", turn)
		inner.breaks = turn == 0
		drain(conn)
	}
}

// closes shuts each connection while another goroutine reads it, and prints all that the reader got.
func closes() {
	for turn := 0; turn < 100; turn++ {
		conn, _ := dial()
		fmt.Fprintf(conn, "GET %d 300\n", turn)
		begun, done := make(chan bool, 1), make(chan []byte)
		go func() {
			var all []byte
			for buffer := make([]byte, 1); ; {
				count, err := conn.Read(buffer)
				if all = append(all, buffer[:count]...); err != nil {
					done <- all
					return
				}
				if len(all) == 50 {
					begun <- true
				}
			}
		}()
		<-begun
		conn.Close()
		fmt.Printf("%x\n", <-done)
	}
}

// reuses has each connection collected before the next is made.
func reuses() {
	for turn := 0; turn < 50; turn++ {
		conn, _ := dial()
		fmt.Fprintf(conn, "GET %d 3\n", turn)
		drain(conn)
		conn.Close()
		runtime.GC()
	}
}

func main() {
	map[string]func(){"burst": burst, "panics": panics, "closes": closes, "reuses": reuses}[os.Args[2]]()
}
