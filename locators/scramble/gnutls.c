#include "gnutls.h"

#include <err.h>
#include <stdlib.h>
#include <unistd.h>

#include "wire.h"

struct session {
    int fd;
};

gnutls_session_t scrambled_session(const char *port)
{
    gnutls_session_t session = malloc(sizeof *session);
    if (!session)
        err(1, "malloc");
    session->fd = wire_connect(port);
    return session;
}

ssize_t gnutls_record_send(gnutls_session_t session, const void *data, size_t size)
{
    return wire_send(session->fd, data, size);
}

ssize_t gnutls_record_recv(gnutls_session_t session, void *buffer, size_t size)
{
    return wire_receive(session->fd, buffer, size);
}

void gnutls_deinit(gnutls_session_t session)
{
    close(session->fd);
    free(session);
}
