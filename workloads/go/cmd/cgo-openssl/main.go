// Command cgo-openssl makes one streamed call whose TLS is OpenSSL's, through cgo.
// Go's own crypto/tls is linked in and idle, so a tracer that stops at "this is Go" sees nothing.
package main

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"

	"tracerig/workloads/chat"
	"tracerig/workloads/internal/cli"
)

func main() {
	cli.Run(func(ctx context.Context, options cli.Options) (string, error) {
		client := chat.Client{BaseURL: options.URL, Key: options.Key, Transport: transport{}}
		return client.Complete(ctx, options.Model, chat.Message{Role: "user", Content: options.Prompt})
	})
}

// transport writes and then reads. http.Transport does both at once, which one SSL object cannot.
type transport struct{}

func (transport) RoundTrip(request *http.Request) (*http.Response, error) {
	port := request.URL.Port()
	if port == "" {
		port = "443"
	}
	host := request.URL.Hostname()
	conn, err := dial(net.JoinHostPort(host, port), host)
	if err != nil {
		return nil, err
	}
	response, err := exchange(conn, request)
	if err != nil {
		conn.Close()
		return nil, err
	}
	response.Body = struct {
		io.Reader
		io.Closer
	}{response.Body, conn}
	return response, nil
}

func exchange(conn io.ReadWriter, request *http.Request) (*http.Response, error) {
	if err := request.Write(conn); err != nil {
		return nil, err
	}
	return http.ReadResponse(bufio.NewReader(conn), request)
}
