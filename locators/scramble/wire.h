/* The test libraries' stand-in for TLS: every byte is XORed on its way to and from relay.py.
 * That is no secrecy. It only leaves the libraries' exported functions as the one place to see plaintext.
 */
#pragma once

#include <sys/types.h>

#pragma GCC visibility push(hidden)

/* A socket to the relay that serves the provider on `port`. Exits on failure. */
int wire_connect(const char *port);

ssize_t wire_send(int fd, const void *data, size_t size);
ssize_t wire_receive(int fd, void *buffer, size_t size);

#pragma GCC visibility pop
