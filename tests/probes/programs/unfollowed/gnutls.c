#include <gnutls/gnutls.h>

#include "client.h"

/* Newer than the oldest GnuTLS that builds. */
__attribute__((weak)) ssize_t gnutls_record_send_file(gnutls_session_t, int, off_t *, size_t);

int main(int argc, char **argv) {
    assert(argc == 3);
    gnutls_session_t session;
    gnutls_certificate_credentials_t credentials;
    gnutls_packet_t packet;
    gnutls_init(&session, GNUTLS_CLIENT);
    gnutls_set_default_priority(session);
    gnutls_certificate_allocate_credentials(&credentials);
    gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, credentials);
    int fd = dial(argv[1]);
    gnutls_transport_set_int(session, fd);
    /* With no session to resume, GnuTLS 3.7 queues this and 3.8 refuses it. The call is what must show. */
    if (ASKED(gnutls_record_send_early_data)) gnutls_record_send_early_data(session, line, LINE);
    assert(gnutls_handshake(session) == 0);
    if (ASKED(gnutls_record_send_file)) assert(gnutls_record_send_file(session, file_with_line(), NULL, LINE) == LINE);
    assert(gnutls_record_send(session, line, LINE) == LINE);
    ssize_t size;
    do
        size = ASKED(gnutls_record_recv_packet) ? gnutls_record_recv_packet(session, &packet)
                                                : gnutls_record_recv(session, reply, sizeof reply);
    while (size == GNUTLS_E_AGAIN);
    assert(size > 0);
}
