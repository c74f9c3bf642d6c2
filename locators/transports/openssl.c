/* SSL_write and SSL_read of the shared OpenSSL: linked as usual, or with USE_DLOPEN loaded on demand. */
#include <dlfcn.h>
#include <err.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <unistd.h>

#include "../client/transport.h"
#include "tcp.h"

#ifdef USE_DLOPEN
#define STRING(text) #text
#define SONAME(version) "libssl.so." STRING(version)
#define LIBSSL SONAME(OPENSSL_SHLIB_VERSION)

/* Private to this handle and called by pointer, so no symbol interposition sees these calls. */
static void *look_up(const char *name)
{
    static void *library;
    if (!library && dlopen(LIBSSL, RTLD_NOW | RTLD_NOLOAD))
        errx(1, LIBSSL " was loaded before dlopen, so this run proves less than it claims");
    if (!library)
        library = dlopen(LIBSSL, RTLD_NOW | RTLD_LOCAL);
    void *function = library ? dlsym(library, name) : NULL;
    if (!function)
        errx(1, "%s", dlerror());
    return function;
}
#define OPENSSL(function) ((__typeof__(&function))look_up(#function))
#else
#define OPENSSL(function) function
#endif

static SSL *ssl;
static int fd;

void transport_open(const char *host, const char *port)
{
    SSL_CTX *context = OPENSSL(SSL_CTX_new)(OPENSSL(TLS_client_method)());
    if (!context || OPENSSL(SSL_CTX_load_verify_locations)(context, getenv("SSL_CERT_FILE"), NULL) != 1)
        errx(1, "cannot load SSL_CERT_FILE");
    OPENSSL(SSL_CTX_set_verify)(context, SSL_VERIFY_PEER, NULL);
    ssl = OPENSSL(SSL_new)(context);
    OPENSSL(SSL_CTX_free)(context);

    fd = tcp_connect(host, port);
    if (!ssl || OPENSSL(SSL_set1_host)(ssl, host) != 1 || OPENSSL(SSL_set_fd)(ssl, fd) != 1)
        errx(1, "cannot set up TLS");
    if (OPENSSL(SSL_connect)(ssl) != 1)
        errx(1, "handshake failed, with certificate verification result %ld",
             OPENSSL(SSL_get_verify_result)(ssl));
}

ssize_t transport_write(const void *data, size_t size)
{
    return OPENSSL(SSL_write)(ssl, data, (int)size);
}

ssize_t transport_read(void *buffer, size_t size)
{
    return OPENSSL(SSL_read)(ssl, buffer, (int)size);
}

void transport_close(void)
{
    OPENSSL(SSL_shutdown)(ssl);
    OPENSSL(SSL_free)(ssl);
    close(fd);
}
