/* Ways to use a socket that Python has no call for. Arguments: a scene and the server's port. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <assert.h>
#include <linux/io_uring.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { UNSUPPORTED = 77 };

static void batches(int fd) {
    char reply[4];
    struct iovec out[] = {{"GET ", 4}, {"in batches", 10}, {"\n", 1}}, in[] = {{reply, 1}, {reply + 1, 3}};
    struct mmsghdr sent[] = {{{.msg_iov = out, .msg_iovlen = 2}}, {{.msg_iov = out + 2, .msg_iovlen = 1}}};
    struct mmsghdr read[] = {{{.msg_iov = in, .msg_iovlen = 1}}, {{.msg_iov = in + 1, .msg_iovlen = 1}}};
    assert(sendmmsg(fd, sent, 2, 0) == 2);
    assert(recvmmsg(fd, read, 2, 0, NULL) == 2);
}

static void through_ring(int fd) {
    struct io_uring_params params = {0};
    int ring = syscall(SYS_io_uring_setup, 1, &params);
    if (ring < 0) exit(UNSUPPORTED);
    char *queue = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
    struct io_uring_sqe *entry =
        mmap(NULL, sizeof *entry, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
    *entry = (struct io_uring_sqe){
        .opcode = IORING_OP_SEND, .fd = fd, .addr = (uintptr_t)"GET by ring\n", .len = 12};
    *(unsigned *)(queue + params.sq_off.tail) = 1;
    assert(syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0) == 1);
    char reply[4];
    assert(read(fd, reply, sizeof reply) == sizeof reply);
}

static long call32(long number, long first, long second, long third) {
    __asm__ volatile("int $0x80" : "+a"(number) : "b"(first), "c"(second), "d"(third) : "memory");
    return number;
}

int main(int count, char **words) {
    assert(count == 3);
    struct sockaddr_in *peer =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
    *peer = (struct sockaddr_in){AF_INET, htons(atoi(words[2])), {htonl(INADDR_LOOPBACK)}};
    if (strcmp(words[1], "32-bit") == 0) {
        enum { SOCKET = 359, CONNECT = 362 };
        return call32(CONNECT, call32(SOCKET, AF_INET, SOCK_STREAM, 0), (long)peer, sizeof *peer) != 0;
    }
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert(connect(fd, (struct sockaddr *)peer, sizeof *peer) == 0);
    (strcmp(words[1], "batches") == 0 ? batches : through_ring)(fd);
    return 0;
}
