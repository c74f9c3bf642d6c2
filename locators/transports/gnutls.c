/* gnutls_record_send and gnutls_record_recv of the real GnuTLS. */
#include <err.h>
#include <gnutls/gnutls.h>
#include <stdlib.h>
#include <unistd.h>

#include "../client/transport.h"
#include "tcp.h"

static gnutls_certificate_credentials_t trusted;
static gnutls_session_t session;

static void require(int result, const char *step)
{
    if (result < 0)
        errx(1, "%s: %s", step, gnutls_strerror(result));
}

void transport_open(const char *host, const char *port)
{
    require(gnutls_certificate_allocate_credentials(&trusted), "credentials");
    require(gnutls_certificate_set_x509_trust_file(trusted, getenv("SSL_CERT_FILE"), GNUTLS_X509_FMT_PEM),
            "SSL_CERT_FILE");
    require(gnutls_init(&session, GNUTLS_CLIENT), "session");
    require(gnutls_set_default_priority(session), "priority");
    require(gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, trusted), "credentials");
    gnutls_session_set_verify_cert(session, host, 0);
    int fd = tcp_connect(host, port);
    gnutls_transport_set_int(session, fd);

    int result;
    do
        result = gnutls_handshake(session);
    while (result < 0 && !gnutls_error_is_fatal(result));
    require(result, "handshake");
}

ssize_t transport_write(const void *data, size_t size)
{
    return gnutls_record_send(session, data, size);
}

ssize_t transport_read(void *buffer, size_t size)
{
    ssize_t count;
    do /* Even a blocking session says "again" after a record that is not data, such as a ticket. */
        count = gnutls_record_recv(session, buffer, size);
    while (count == GNUTLS_E_AGAIN || count == GNUTLS_E_INTERRUPTED);
    return count;
}

void transport_close(void)
{
    gnutls_bye(session, GNUTLS_SHUT_WR);
    close(gnutls_transport_get_int(session));
    gnutls_deinit(session);
    gnutls_certificate_free_credentials(trusted);
}
