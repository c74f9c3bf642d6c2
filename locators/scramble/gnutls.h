/* A test library with the names and signatures of GnuTLS's record functions, and no TLS. */
#pragma once

#include <sys/types.h>

typedef struct session *gnutls_session_t;

gnutls_session_t scrambled_session(const char *port);

ssize_t gnutls_record_send(gnutls_session_t session, const void *data, size_t size);
ssize_t gnutls_record_recv(gnutls_session_t session, void *buffer, size_t size);
void gnutls_deinit(gnutls_session_t session);
