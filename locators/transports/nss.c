/* An NSPR pair on a TLS socket of the real NSS.
 *
 * NSPR's I/O functions serve every kind of descriptor. Ciphertext and files go through them here as
 * well, so that a tracer which keeps every call records bytes that the provider never saw.
 */
#include <cert.h>
#include <certdb.h>
#include <err.h>
#include <nspr.h>
#include <nss.h>
#include <private/pprio.h>
#include <ssl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "../client/transport.h"
#include "nspr_pair.h"
#include "tcp.h"

static PRFileDesc *tls;
static CERTCertificate *authority;
static struct {
    long sent, received;
} ciphertext;

static void require(int holds, const char *step)
{
    if (!holds) {
        const char *name = PR_ErrorToName(PR_GetError());
        errx(1, "%s: %s", step, name ? name : "failed");
    }
}

static void trust_authority(const char *path)
{
    static char pem[1 << 16];
    PRFileDesc *file = PR_Open(path, PR_RDONLY, 0);
    require(file != NULL, "SSL_CERT_FILE");
    PRInt32 size = PR_Read(file, pem, sizeof pem - 1);
    PR_Close(file);
    require(size > 0 && (authority = CERT_DecodeCertFromPackage(pem, size)), "SSL_CERT_FILE");
    CERTCertTrust trust = {.sslFlags = CERTDB_VALID_CA | CERTDB_TRUSTED_CA};
    require(CERT_ChangeCertTrust(CERT_GetDefaultCertDB(), authority, &trust) == SECSuccess, "trust");
}

/* Looks like traffic, so that only the descriptor's kind tells it from the real thing. */
static void pass_decoy_through_file(void)
{
    static const char decoy[] = "POST /v1/chat/completions HTTP/1.1\r\nHost: file\r\nContent-Length: 2\r\n\r\n{}";
    const PRInt32 size = sizeof decoy - 1;
    char copy[sizeof decoy];
    PRFileDesc *file = PR_ImportFile(memfd_create("decoy", 0));
    require(file && PR_Write(file, decoy, size) == size, "writing a file");
    require(PR_Seek(file, 0, PR_SEEK_SET) == 0 && PR_Read(file, copy, size) == size, "reading a file");
    PR_Close(file);
}

static PRInt32 forward_send(PRFileDesc *fd, const void *data, PRInt32 size, PRIntn flags, PRIntervalTime wait)
{
    (void)flags, (void)wait;
    PRInt32 count = PAIR_WRITE(fd->lower, data, size);
    ciphertext.sent += count;
    return count;
}

static PRInt32 forward_recv(PRFileDesc *fd, void *buffer, PRInt32 size, PRIntn flags, PRIntervalTime wait)
{
    (void)flags, (void)wait;
    PRInt32 count = PAIR_READ(fd->lower, buffer, size);
    ciphertext.received += count;
    return count;
}

/* NSS calls the layer below it through its methods table. This layer calls the exported functions. */
static PRFileDesc *with_forwarding_layer(PRFileDesc *socket)
{
    static PRIOMethods methods;
    methods = *PR_GetDefaultIOMethods();
    methods.send = forward_send;
    methods.recv = forward_recv;
    PRFileDesc *layer = PR_CreateIOLayerStub(PR_GetUniqueIdentity("forwarding"), &methods);
    require(socket && layer && PR_PushIOLayer(socket, PR_TOP_IO_LAYER, layer) == PR_SUCCESS, "layer");
    return socket;
}

void transport_open(const char *host, const char *port)
{
    require(NSS_NoDB_Init(NULL) == SECSuccess, "NSS_NoDB_Init");
    trust_authority(getenv("SSL_CERT_FILE"));

    tls = SSL_ImportFD(NULL, with_forwarding_layer(PR_ImportTCPSocket(tcp_connect(host, port))));
    require(tls && SSL_SetURL(tls, host) == SECSuccess, "SSL_ImportFD");
    require(SSL_ResetHandshake(tls, PR_FALSE) == SECSuccess, "SSL_ResetHandshake");
    require(SSL_ForceHandshake(tls) == SECSuccess, "handshake");
    ciphertext.sent = ciphertext.received = 0;
}

ssize_t transport_write(const void *data, size_t size)
{
    pass_decoy_through_file();
    return PAIR_WRITE(tls, data, size);
}

ssize_t transport_read(void *buffer, size_t size)
{
    return PAIR_READ(tls, buffer, size);
}

void transport_close(void)
{
    if (ciphertext.sent <= 0 || ciphertext.received <= 0)
        errx(1, "no ciphertext passed through NSPR, so this run proves less than it claims");
    PR_Close(tls);
    CERT_DestroyCertificate(authority);
}
