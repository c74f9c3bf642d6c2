/* gnutls_record_send and gnutls_record_recv of the scrambling test library. */
#include "../client/transport.h"
#include "../scramble/gnutls.h"

static gnutls_session_t session;

void transport_open(const char *host, const char *port)
{
    (void)host; /* The relay connects to it, and verifies it. */
    session = scrambled_session(port);
}

ssize_t transport_write(const void *data, size_t size)
{
    return gnutls_record_send(session, data, size);
}

ssize_t transport_read(void *buffer, size_t size)
{
    return gnutls_record_recv(session, buffer, size);
}

void transport_close(void)
{
    gnutls_deinit(session);
}
