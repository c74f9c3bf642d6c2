/* The one connection of a locator. Each file in transports/ implements it with one library. */
#pragma once

#include <sys/types.h>

/* Connect, and verify the peer against the certificates in $SSL_CERT_FILE. Exits on failure. */
void transport_open(const char *host, const char *port);

/* The count of bytes moved, which may be short. 0 is the end of the stream, and less is a failure. */
ssize_t transport_write(const void *data, size_t size);
ssize_t transport_read(void *buffer, size_t size);

void transport_close(void);
