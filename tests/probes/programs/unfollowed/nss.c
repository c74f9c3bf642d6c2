#include <nspr.h>
#include <nss.h>
#include <private/pprio.h>
#include <ssl.h>

#include "client.h"

static SECStatus trust_anyone(void *unused, PRFileDesc *fd) {
    (void)unused, (void)fd;
    return SECSuccess;
}

int main(int argc, char **argv) {
    assert(argc == 3 && NSS_NoDB_Init(NULL) == SECSuccess);
    PRIOVec pieces[] = {{line, 2}, {line + 2, LINE - 2}};
    /* On a plain socket the same function loses nothing. */
    PRFileDesc *pair[2];
    assert(PR_NewTCPSocketPair(pair) == PR_SUCCESS);
    assert(PR_Writev(pair[0], pieces, 2, PR_INTERVAL_NO_TIMEOUT) == LINE);

    PRFileDesc *tls = SSL_ImportFD(NULL, PR_ImportTCPSocket(dial(argv[1])));
    SSL_SetURL(tls, "127.0.0.1");
    SSL_BadCertHook(tls, trust_anyone, NULL);
    SSL_ResetHandshake(tls, PR_FALSE);
    assert(PR_Write(tls, line, LINE) == LINE && PR_Read(tls, reply, sizeof reply) > 0);
    if (ASKED(PR_Writev))
        assert(PR_Writev(tls, pieces, 2, PR_INTERVAL_NO_TIMEOUT) == LINE && PR_Read(tls, reply, sizeof reply) > 0);
}
