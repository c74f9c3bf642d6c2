#include "nspr.h"

#include <err.h>
#include <stdlib.h>
#include <unistd.h>

#include "wire.h"

/* A tracer tells TLS from files by a descriptor's first field and that table's, so both are as in NSPR. */
enum { PR_DESC_LAYERED = 4 };

struct methods {
    int file_type;
    ssize_t (*send)(int socket, const void *data, size_t size);
    ssize_t (*receive)(int socket, void *buffer, size_t size);
};

struct PRFileDesc {
    const struct methods *methods;
    int socket;
};

static const struct methods scrambling = {PR_DESC_LAYERED, wire_send, wire_receive};

PRFileDesc *scrambled_descriptor(const char *port)
{
    PRFileDesc *fd = malloc(sizeof *fd);
    if (!fd)
        err(1, "malloc");
    *fd = (PRFileDesc){&scrambling, wire_connect(port)};
    return fd;
}

/* Neither pair calls the other, so a probe on one pair sees nothing of the other's traffic. */
int32_t PR_Write(PRFileDesc *fd, const void *data, int32_t size)
{
    return (int32_t)fd->methods->send(fd->socket, data, (size_t)size);
}

int32_t PR_Read(PRFileDesc *fd, void *buffer, int32_t size)
{
    return (int32_t)fd->methods->receive(fd->socket, buffer, (size_t)size);
}

int32_t PR_Send(PRFileDesc *fd, const void *data, int32_t size, int flags, uint32_t timeout)
{
    (void)timeout;
    return flags ? -1 : (int32_t)fd->methods->send(fd->socket, data, (size_t)size);
}

int32_t PR_Recv(PRFileDesc *fd, void *buffer, int32_t size, int flags, uint32_t timeout)
{
    (void)timeout;
    return flags ? -1 : (int32_t)fd->methods->receive(fd->socket, buffer, (size_t)size);
}

int PR_Close(PRFileDesc *fd)
{
    int result = close(fd->socket);
    free(fd);
    return result;
}
