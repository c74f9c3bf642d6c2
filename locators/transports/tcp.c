#include "tcp.h"

#include <err.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stddef.h>

int tcp_connect(const char *host, const char *port)
{
    struct addrinfo hints = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM}, *address;
    int failure = getaddrinfo(host, port, &hints, &address);
    if (failure)
        errx(1, "cannot resolve %s: %s", host, gai_strerror(failure));
    int fd = socket(address->ai_family, address->ai_socktype, 0);
    if (fd < 0 || connect(fd, address->ai_addr, address->ai_addrlen) != 0)
        err(1, "cannot connect to %s:%s", host, port);
    freeaddrinfo(address);
    /* The head and the body are two writes, and the second must not wait for an acknowledgement. */
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return fd;
}
