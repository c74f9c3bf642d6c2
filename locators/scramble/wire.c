#include "wire.h"

#include <err.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

enum {
    MASK = 0xa5, /* as in relay.py */
    /* Small, so that writes come up short, and a tracer must go by the result and not by the request. */
    MOST_SENT = 128,
};

static void scramble(unsigned char *to, const unsigned char *from, size_t size)
{
    for (size_t i = 0; i < size; i++)
        to[i] = from[i] ^ MASK;
}

int wire_connect(const char *port)
{
    /* An abstract name: like a port, it belongs to the network namespace and leaves no file. */
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int length = snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "tracerig-relay-%.5s", port);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, size) != 0)
        err(1, "cannot reach relay.py for port %s", port);
    return fd;
}

ssize_t wire_send(int fd, const void *data, size_t size)
{
    unsigned char scrambled[MOST_SENT];
    if (size > sizeof scrambled)
        size = sizeof scrambled;
    scramble(scrambled, data, size);
    return send(fd, scrambled, size, MSG_NOSIGNAL);
}

ssize_t wire_receive(int fd, void *buffer, size_t size)
{
    ssize_t count = recv(fd, buffer, size, 0);
    if (count > 0)
        scramble(buffer, buffer, (size_t)count);
    return count;
}
