package main

/*
#cgo LDFLAGS: -lssl -lcrypto
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdlib.h>

// One C call, because OpenSSL's error queue is per thread and goroutines change threads.
static SSL *connect_verified(const char *address, const char *host, const char **failure) {
	SSL_CTX *context = SSL_CTX_new(TLS_client_method());
	SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
	SSL_CTX_set_default_verify_paths(context);
	SSL *ssl = SSL_new(context);
	SSL_CTX_free(context);
	BIO *socket = BIO_new_connect(address);
	SSL_set_bio(ssl, socket, socket);
	if (SSL_set1_host(ssl, host) == 1 && SSL_connect(ssl) == 1)
		return ssl;
	*failure = ERR_reason_error_string(ERR_peek_last_error());
	SSL_free(ssl);
	return NULL;
}
*/
import "C"

import (
	"errors"
	"fmt"
	"io"
	"unsafe"
)

// tlsConn is a blocking OpenSSL connection whose peer has been verified.
type tlsConn struct{ ssl *C.SSL }

func dial(address, host string) (*tlsConn, error) {
	cAddress, cHost := C.CString(address), C.CString(host)
	defer C.free(unsafe.Pointer(cAddress))
	defer C.free(unsafe.Pointer(cHost))
	var failure *C.char
	ssl := C.connect_verified(cAddress, cHost, &failure)
	if ssl == nil {
		return nil, fmt.Errorf("no TLS connection to %s: %s", address, C.GoString(failure))
	}
	return &tlsConn{ssl}, nil
}

func (c *tlsConn) Read(buffer []byte) (int, error) {
	if n := C.SSL_read(c.ssl, unsafe.Pointer(unsafe.SliceData(buffer)), C.int(len(buffer))); n > 0 {
		return int(n), nil
	}
	if C.SSL_get_shutdown(c.ssl)&C.SSL_RECEIVED_SHUTDOWN != 0 {
		return 0, io.EOF
	}
	return 0, errors.New("SSL_read failed")
}

func (c *tlsConn) Write(data []byte) (int, error) {
	if int(C.SSL_write(c.ssl, unsafe.Pointer(unsafe.SliceData(data)), C.int(len(data)))) != len(data) {
		return 0, errors.New("SSL_write failed")
	}
	return len(data), nil
}

func (c *tlsConn) Close() error {
	C.SSL_shutdown(c.ssl)
	C.SSL_free(c.ssl)
	return nil
}
