/* An NSPR pair of the scrambling test library. */
#include "../client/transport.h"
#include "../scramble/nspr.h"
#include "nspr_pair.h"

static PRFileDesc *layer;

void transport_open(const char *host, const char *port)
{
    (void)host; /* The relay connects to it, and verifies it. */
    layer = scrambled_descriptor(port);
}

ssize_t transport_write(const void *data, size_t size)
{
    return PAIR_WRITE(layer, data, size);
}

ssize_t transport_read(void *buffer, size_t size)
{
    return PAIR_READ(layer, buffer, size);
}

void transport_close(void)
{
    PR_Close(layer);
}
