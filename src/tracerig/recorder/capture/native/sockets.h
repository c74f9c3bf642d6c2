/* sockets.c, outcome.c, stdio.c, screen.c, transfer.c and syscalls.c */
#pragma once
#include "tracee.h"
#include <sys/socket.h>

/* KIND_STDIO is a program's standard input and output together. */
typedef enum { KIND_TCP, KIND_UNIX, KIND_UDP, KIND_STDIO } SocketKind;
/* The last three are not for TCP. */
typedef enum {
    SOCKET_UNKNOWN,
    SOCKET_PLAIN,
    SOCKET_TLS,
    SOCKET_QUIC,
    SOCKET_RPC,
    SOCKET_IGNORED
} SocketState;
typedef enum { OUTCOME_NONE, OUTCOME_PENDING, OUTCOME_CONNECTED, OUTCOME_FAILED } Outcome;

/* With `model_only`, what a connection's latest request says of its traffic. See keep.c. */
typedef enum { INTEREST_NONE, INTEREST_ASKED, INTEREST_ANSWERED, INTEREST_ALWAYS } Interest;
/* What is trapped on a descriptor: only its connecting, copying and closing, or its writes too, or also its
 * reads of more than a byte (a shell reads its input bytewise), or all. */
typedef enum { DEPTH_CONTROL, DEPTH_WRITES, DEPTH_BLOCKS, DEPTH_READS } Depth;
/* The random bytes in a ClientHello's record. */
enum { RANDOM_AT = 11, RANDOM_BYTES = 32 };

/* A socket that the tree has made, however many descriptors and processes share it. */
typedef struct Socket {
    uint64_t number; /* never reused */
    SocketKind kind;
    SocketState state;
    int port; /* TCP only */
    struct sockaddr_storage peer;
    socklen_t peer_size;
    int descriptors;
    int calls; /* in flight; the socket is freed when these and its descriptors are gone */
    int tls_writes;
    bool wants_reads; /* its reads must be trapped although it has not shown what it carries */
    bool watched;     /* or its thread is stepped until it has */
    bool speaks_http; /* so bytes that look like a handshake are a body */
    bool audited;     /* or its counts do not start at zero */
    uint64_t sent, received;
    Outcome outcome;
    bool counted; /* the kernel has been asked for the next two */
    uint64_t kernel_sent, kernel_received;
    Interest interest;
    bool quiet;       /* its writes need no trap, for now or for good */
    bool skips;       /* some of its traffic was left out on purpose, */
    uint64_t skipped; /* and its writes asked to send this much of that */
    bool has_hello;
    uint8_t random[RANDOM_BYTES];
    uint64_t object; /* the TLS object in which those were found */
} Socket;

typedef struct Descriptor {
    int fd;
    Socket *socket;
} Descriptor;

Socket *socket_find(const Process *process, uint64_t fd);
Socket *socket_new(SocketKind kind);
Record socket_record(const Task *task, const Socket *socket, RecordKind kind);
void socket_attach(Process *process, int fd, Socket *socket);
void socket_detach(Process *process, int fd);
void socket_connected(Task *task, Socket *socket, uint64_t address, uint64_t size);
Depth socket_depth(const Socket *socket);
void socket_classify(Task *task, Socket *socket, SocketState state);
void socket_call_ended(Task *task);
void socket_audit(Task *task, int fd);
bool sockets_shared(Process *process);
bool sockets_undecided(Process *process, bool trap);
void sockets_forget(void);
void sockets_after_exec(Task *task);

void outcome_attempt(Task *task, Socket *socket);
void outcome_learn(Task *task, Socket *socket, long result);
void outcome_read(Task *task, Socket *socket, uint64_t address);
void outcome_end(const Socket *socket, pid_t pid);

uint64_t stdio_channel(const Task *task, int fd);
void stdio_executed(Task *task);
void stdio_moved(Task *task, Socket *socket, bool written, const Span *spans, size_t count, uint64_t size);

typedef struct {
    uint8_t bytes[8];
    size_t size;
    uint64_t total; /* of the message that they begin */
} Head;
bool begins_record(const Head *head);
bool begins_client_hello(const Head *head);
bool begins_request(const Head *head);
bool may_begin_request(const Head *head);
bool screen_pending(const Socket *socket);
bool screen_write(Task *task, Socket *socket, const Head *head);

typedef enum { SHAPE_BUFFER, SHAPE_VECTOR, SHAPE_MESSAGE, SHAPE_MESSAGES, SHAPE_OPAQUE } Shape;
/* A syscall that moves bytes; `fd` and `flags` are argument positions, and flags 0 means none. */
typedef struct Transfer {
    int number;
    bool writes;
    Shape shape;
    int fd, flags;
} Transfer;
extern const Transfer transfers[];
extern const size_t transfer_count;
const Transfer *transfer_of(const Task *task);
void transfer_glanced(Task *task, const Transfer *transfer, Socket *socket);
void transfer_entered(Task *task, const Transfer *transfer);
void transfer_returned(Task *task, long result);

void syscall_entered(Task *task);
void syscall_returned(Task *task, long result);
void syscall_stepped(Task *task);
void syscall_foreign(Task *task);
