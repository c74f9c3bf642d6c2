// Dial links in crypto/tls and little else.
package main

import (
	"crypto/tls"
	"io"
	"log"
	"os"
)

func main() {
	connection, err := tls.Dial("tcp", os.Args[1], nil)
	if err != nil {
		log.Fatal(err)
	}
	defer connection.Close()
	go io.Copy(connection, os.Stdin)
	io.Copy(os.Stdout, connection)
}
