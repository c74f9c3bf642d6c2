/* A stand-in for BoringSSL: its landmarks, and look-alikes that a finder must pass over. It is never run. */
#include <stdbool.h>
#include <string.h>

#define KEPT __attribute__((noinline, used))
#define API_ERROR(reason) report(16, reason, "vendor/ssl/ssl_lib.cc", __LINE__ + 1000)

typedef struct {
    const struct method *method;
    bool quic, ready;
    int pending;
    char *data;
} SSL;

struct method {
    bool is_dtls;
    bool (*ssl_new)(SSL *);
    void (*ssl_free)(SSL *);
    int (*write_app_data)(SSL *, const void *, int);
};

volatile long last_error;

KEPT int report(int library, int reason, const char *file, int line) {
    last_error = library + reason + (long)file + line;
    return -1;
}

KEPT bool tls_new(SSL *ssl) { return ssl->ready = true; }
KEPT void tls_free(SSL *ssl) { ssl->data = NULL; }
KEPT void dtls_free(SSL *ssl) { ssl->pending = 0; }

KEPT int tls_write_app_data(SSL *ssl, const void *buffer, int length) {
    if (!buffer || length < ssl->pending)
        report(16, 111, "vendor/ssl/s3_pkt.cc", __LINE__);
    return length;
}

const struct method dtls_method = {true, tls_new, dtls_free, tls_write_app_data};
const struct method tls_method = {false, tls_new, tls_free, tls_write_app_data};

KEPT int ssl_read_impl(SSL *ssl) {
    if (!ssl->method)
        API_ERROR(226);
    if (!ssl->ready)
        API_ERROR(215);
    return ssl->pending;
}

KEPT int SSL_read(SSL *ssl, void *buffer, int length) {
    if (ssl->quic)
        return API_ERROR(66);
    if (ssl_read_impl(ssl) < length)
        return 0;
    memcpy(buffer, ssl->data, (size_t)length);
    ssl->pending -= length;
    return length;
}

KEPT int SSL_write(SSL *ssl, const void *buffer, int length) {
    if (!ssl->method)
        API_ERROR(226);
    if (!ssl->ready)
        API_ERROR(215);
    if (length < 0)
        API_ERROR(111);
    return ssl->method->write_app_data(ssl, buffer, length) + 1;
}

/* Here 215 is a line number in another file. */
KEPT int post_handshake(SSL *ssl) {
    if (!ssl->data)
        report(14, 65, "vendor/crypto/mem.cc", 215);
    return API_ERROR(137) + 1;
}

/* Longer than SSL_read, with the same reason code and the same arguments. */
KEPT int process_quic(SSL *ssl, void *buffer, int length) {
    if (!ssl->quic)
        API_ERROR(66);
    for (int step = 0; step < length; step++)
        memcpy(buffer, ssl->data + post_handshake(ssl), (size_t)post_handshake(ssl));
    return post_handshake(ssl) + post_handshake(ssl) + post_handshake(ssl);
}

/* It reads, but takes no buffer. */
KEPT int shut_down(SSL *ssl) {
    if (ssl->quic)
        API_ERROR(66);
    return ssl_read_impl(ssl) + ssl_read_impl(ssl) + ssl_read_impl(ssl) + ssl_read_impl(ssl) + post_handshake(ssl);
}

int main(int count, char **words) {
    SSL ssl = {count > 1 ? &tls_method : &dtls_method, false, true, count, words[0]};
    return SSL_write(&ssl, words[0], count) + SSL_read(&ssl, words[0], count) + shut_down(&ssl) +
           process_quic(&ssl, words[0], count);
}
