#include <openssl/ssl.h>

#include "client.h"

int main(int argc, char **argv) {
    assert(argc == 3);
    SSL *ssl = SSL_new(SSL_CTX_new(TLS_client_method()));
    size_t size;
    SSL_set_fd(ssl, dial(argv[1]));
    /* These fail, for want of a session to resume and of TLS in the kernel. */
    if (ASKED(SSL_write_early_data)) SSL_write_early_data(ssl, line, LINE, &size);
    assert(SSL_connect(ssl) == 1);
    if (ASKED(SSL_sendfile)) SSL_sendfile(ssl, file_with_line(), 0, LINE, 0);
    assert(SSL_write(ssl, line, LINE) == LINE && SSL_read(ssl, reply, sizeof reply) > 0);
}
