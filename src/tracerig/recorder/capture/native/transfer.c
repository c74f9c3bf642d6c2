/* The syscalls that move bytes on a followed socket. */
#include "engine.h"

#include <limits.h>
#include <netinet/in.h>

/* A TLS socket's first writes are reported, to tie it to its plaintext. Later ones only pass. */
enum { TLS_WRITES_REPORTED = 32, HEAD_BYTES = 8 };

const Transfer transfers[] = {
    {SYS_read, false, SHAPE_BUFFER, 0, 0},       {SYS_write, true, SHAPE_BUFFER, 0, 0},
    {SYS_recvfrom, false, SHAPE_BUFFER, 0, 3},   {SYS_sendto, true, SHAPE_BUFFER, 0, 3},
    {SYS_readv, false, SHAPE_VECTOR, 0, 0},      {SYS_writev, true, SHAPE_VECTOR, 0, 0},
    {SYS_preadv2, false, SHAPE_VECTOR, 0, 0},    {SYS_pwritev2, true, SHAPE_VECTOR, 0, 0},
    {SYS_recvmsg, false, SHAPE_MESSAGE, 0, 2},   {SYS_sendmsg, true, SHAPE_MESSAGE, 0, 2},
    {SYS_recvmmsg, false, SHAPE_MESSAGES, 0, 3}, {SYS_sendmmsg, true, SHAPE_MESSAGES, 0, 3},
    {SYS_splice, false, SHAPE_OPAQUE, 0, 0},     {SYS_splice, true, SHAPE_OPAQUE, 2, 0},
    {SYS_sendfile, false, SHAPE_OPAQUE, 1, 0},   {SYS_sendfile, true, SHAPE_OPAQUE, 0, 0},
};
const size_t transfer_count = COUNT(transfers);

/* The buffers of the message in hand. A Span is laid out as an iovec. */
static Span spans[IOV_MAX];

/* The task's syscall, if it moves bytes on a followed socket. */
const Transfer *transfer_of(const Task *task) {
    for (const Transfer *transfer = transfers; transfer < transfers + transfer_count; transfer++)
        if (transfer->number == task->call.number &&
            socket_find(task->process, task->call.args[transfer->fd]))
            return transfer;
    return NULL;
}

static size_t load_vector(Task *task, uint64_t address, uint64_t count) {
    return memory_read(task, address, spans, MIN(count, COUNT(spans)) * sizeof *spans) / sizeof *spans;
}

static uint64_t message_address(const Task *task, size_t index) {
    return task->call.args[1] + index * sizeof(struct mmsghdr);
}

/* Fills `spans` from one of the call's messages. Returns how many there are. */
static size_t load_spans(Task *task, Shape shape, size_t index) {
    const uint64_t *args = task->call.args;
    struct msghdr message;
    if (shape == SHAPE_OPAQUE) return 0;
    if (shape == SHAPE_VECTOR) return load_vector(task, args[1], args[2]);
    if (shape == SHAPE_BUFFER) {
        spans[0] = (Span){args[1], args[2]};
        return 1;
    }
    if (!FETCH(task, message_address(task, index), &message)) return 0;
    return load_vector(task, (uint64_t)message.msg_iov, message.msg_iovlen);
}

/* Whether these bytes, however few, can begin a TLS record. */
static bool begins_record(const uint8_t *head, size_t size) {
    return head[0] >= 0x14 && head[0] <= 0x17 && (size < 2 || head[1] == 3) && (size < 3 || head[2] <= 4);
}

static bool begins_client_hello(const uint8_t *head, size_t size) {
    return size > 5 && begins_record(head, size) && head[0] == 0x16 && head[5] == 1;
}

static bool begins_request(const uint8_t *head, size_t size) {
    static const char *const methods[] = {"GET ",    "POST ", "PUT ",     "PATCH ",
                                          "DELETE ", "HEAD ", "OPTIONS ", "PRI "};
    for (size_t index = 0; index < COUNT(methods); index++)
        if (size >= strlen(methods[index]) && memcmp(head, methods[index], strlen(methods[index])) == 0)
            return true;
    return false;
}

/* A plain socket turns to TLS after a preamble such as CONNECT, but never in the middle of HTTP. */
static void classify(Task *task, Socket *socket, size_t count) {
    uint8_t head[HEAD_BYTES];
    if (socket->state == SOCKET_TLS || socket->speaks_http) return;
    size_t size = memory_gather(task, spans, count, head, sizeof head);
    if (!size) return;
    bool tls = socket->state == SOCKET_UNKNOWN ? begins_record(head, size) : begins_client_hello(head, size);
    socket->speaks_http = socket->sent == 0 && begins_request(head, size);
    socket_classify(task, socket, tls ? SOCKET_TLS : SOCKET_PLAIN);
}

static Record ciphertext_record(Task *task, const Socket *socket) {
    Record record = socket_record(task, socket, RECORD_CIPHERTEXT);
    record.value = ptrace(PTRACE_PEEKUSER, task->tid, offsetof(Regs, r14), 0);
    return record;
}

static uint64_t flags_of(const Task *task, const Transfer *transfer) {
    return transfer->flags ? task->call.args[transfer->flags] : 0;
}

void transfer_entered(Task *task, const Transfer *transfer) {
    Socket *socket = socket_find(task->process, task->call.args[transfer->fd]);
    if (transfer->writes) {
        task->steps = 0;
        if (socket->state == SOCKET_TLS && socket->tls_writes++ >= TLS_WRITES_REPORTED) {
            emit(ciphertext_record(task, socket), NULL, 0);
            return;
        }
        size_t count = load_spans(task, transfer->shape, 0);
        classify(task, socket, count);
        /* The reply must find its trap in place, and another process may have made the first write. */
        traps_update(task);
        if (socket->state == SOCKET_PLAIN)
            memory_preview(task, socket_record(task, socket, RECORD_WRITE_BEGIN), spans, count);
    } else if (socket->state == SOCKET_TLS || flags_of(task, transfer) & (MSG_PEEK | MSG_ERRQUEUE)) {
        return;
    }
    socket->calls++;
    task->socket = socket;
    task->transfer = transfer;
    task->awaits_exit = true;
}

static void moved(Task *task, size_t message, uint64_t size) {
    Socket *socket = task->socket;
    const Transfer *transfer = task->transfer;
    size_t count = load_spans(task, transfer->shape, message);
    if (socket->state == SOCKET_TLS) {
        if (transfer->writes) memory_emit(task, ciphertext_record(task, socket), spans, count, size);
        return;
    }
    if (socket->state == SOCKET_UNKNOWN) {
        uint8_t head[HEAD_BYTES];
        size_t known = memory_gather(task, spans, count, head, MIN(size, sizeof head));
        socket_classify(task, socket, known > 2 && begins_record(head, known) ? SOCKET_TLS : SOCKET_PLAIN);
        if (socket->state == SOCKET_TLS) return;
        traps_update(task);
    }
    *(transfer->writes ? &socket->sent : &socket->received) += size;
    if (transfer->shape != SHAPE_OPAQUE && (transfer->writes || !(flags_of(task, transfer) & MSG_TRUNC))) {
        memory_emit(task, socket_record(task, socket, transfer->writes ? RECORD_OUTBOUND : RECORD_INBOUND),
                    spans, count, size);
        return;
    }
    static const char reason[] = "they never passed through its memory (sendfile, splice or MSG_TRUNC)";
    Record record =
        socket_record(task, socket, transfer->writes ? RECORD_LOST_OUTBOUND : RECORD_LOST_INBOUND);
    record.value = (int64_t)size;
    emit(record, reason, strlen(reason));
}

void transfer_returned(Task *task, long result) {
    if (task->transfer->shape != SHAPE_MESSAGES) {
        if (result > 0) moved(task, 0, (uint64_t)result);
    } else {
        for (long index = 0; index < result; index++) {
            struct mmsghdr message;
            if (!FETCH(task, message_address(task, (size_t)index), &message)) memory_failed(task);
            else if (message.msg_len) moved(task, (size_t)index, message.msg_len);
        }
    }
    if (task->transfer->writes && task->socket->state == SOCKET_PLAIN)
        emit(socket_record(task, task->socket, RECORD_WRITE_END), NULL, 0);
    socket_call_ended(task);
}
