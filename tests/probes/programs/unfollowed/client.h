/* Each client takes PORT FUNCTION. It makes an exchange by probed calls, and calls that function too. */
#include <arpa/inet.h>
#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define ASKED(function) (strcmp(argv[2], #function) == 0)

static char line[] = "hello 0\n", reply[64];
enum { LINE = sizeof line - 1 };

static inline int dial(const char *port) {
    struct sockaddr_in address = {AF_INET, htons(atoi(port)), {htonl(INADDR_LOOPBACK)}, {0}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert(connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
    return fd;
}

static inline int file_with_line(void) {
    int fd = memfd_create("line", 0);
    assert(pwrite(fd, line, LINE, 0) == LINE);
    return fd;
}
