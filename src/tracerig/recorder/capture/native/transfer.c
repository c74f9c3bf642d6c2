/* The syscalls that move bytes on a followed socket. */
#include "keep.h"
#include "queue.h"
#include "sockets.h"
#include "tracee.h"
#include "traps.h"

#include <limits.h>
#include <netinet/in.h>

/* A TLS socket's first writes are reported, to tie it to its plaintext. Later ones only pass. */
enum { TLS_WRITES_REPORTED = 32 };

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
    for (const Transfer *transfer = transfers; transfer < transfers + transfer_count; transfer++) {
        if (transfer->number != task->call.number) continue;
        const Socket *socket = socket_find(task->process, task->call.args[transfer->fd]);
        if (socket && socket->state != SOCKET_IGNORED) return transfer;
    }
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

/* Of the first `total` bytes in `spans`. */
static Head load_head(Task *task, size_t count, uint64_t total) {
    Head head = {.total = total};
    head.size = memory_gather(task, spans, count, head.bytes, MIN(total, sizeof head.bytes));
    return head;
}

/* Before a write. A plain socket turns to TLS after a preamble such as CONNECT, but never in the middle of
 * HTTP. False if the socket is not followed. */
static bool classify(Task *task, Socket *socket, size_t count, uint64_t total) {
    if (socket->state == SOCKET_TLS || socket->speaks_http) return true;
    Head head = load_head(task, count, total);
    if (screen_pending(socket) && !screen_write(task, socket, &head)) return false;
    if (!head.size) {
        if (total) socket_classify(task, socket, SOCKET_PLAIN);
        return true;
    }
    bool tls = socket->state == SOCKET_UNKNOWN ? begins_record(&head) : begins_client_hello(&head);
    socket->speaks_http = socket->sent + socket->skipped == 0 && begins_request(&head);
    uint8_t hello[RANDOM_AT + RANDOM_BYTES];
    if (begins_client_hello(&head) &&
        memory_gather(task, spans, count, hello, sizeof hello) == sizeof hello) {
        memcpy(socket->random, hello + RANDOM_AT, RANDOM_BYTES);
        socket->has_hello = true;
    }
    socket_classify(task, socket, tls ? SOCKET_TLS : SOCKET_PLAIN);
    return true;
}

/* With `model_only`: whether this write on a plain socket is only counted. */
static bool skips(Task *task, Socket *socket, size_t count, uint64_t total) {
    if (!model_only || socket->state != SOCKET_PLAIN) return false;
    char head[KEEP_HEAD_BYTES];
    socket->interest =
        keep_after_write(socket->interest, head, memory_gather(task, spans, count, head, sizeof head));
    /* A file that is sent before anything else may hold a request. */
    if (!count && !socket->skipped && socket->interest == INTEREST_NONE) socket->interest = INTEREST_ASKED;
    if (socket->interest != INTEREST_NONE) return false;
    socket->skipped += total;
    return socket->skips = true;
}

static Record ciphertext_record(Task *task, const Socket *socket) {
    Record record = socket_record(task, socket, RECORD_CIPHERTEXT);
    record.value = ptrace(PTRACE_PEEKUSER, task->tid, offsetof(Regs, r14), 0);
    return record;
}

static uint64_t flags_of(const Task *task, const Transfer *transfer) {
    return transfer->flags ? task->call.args[transfer->flags] : 0;
}

/* A watched socket's first read or write, before any filter has seen it. */
void transfer_glanced(Task *task, const Transfer *transfer, Socket *socket) {
    enum { SOCKS4 = 4, SOCKS5 = 5 };
    if (!model_only) socket->wants_reads |= !transfer->writes;
    if (!socket->quiet || !transfer->writes) return;
    task->awaits_exit = socket->outcome == OUTCOME_PENDING;
    size_t count = load_spans(task, transfer->shape, 0);
    Head head = load_head(task, count, spans_size(spans, count));
    /* HTTP may come after a proxy's handshake too. */
    socket->quiet = head.size && !may_begin_request(&head) && !begins_record(&head) &&
                    head.bytes[0] != SOCKS4 && head.bytes[0] != SOCKS5 && memcmp(head.bytes, "PROXY ", 6);
    if (socket->quiet) socket_classify(task, socket, SOCKET_PLAIN);
}

void transfer_entered(Task *task, const Transfer *transfer) {
    Socket *socket = socket_find(task->process, task->call.args[transfer->fd]);
    if (socket->kind == KIND_STDIO) {
        if (transfer->shape == SHAPE_OPAQUE || flags_of(task, transfer) & MSG_PEEK) return;
    } else if (transfer->writes) {
        if (socket->state == SOCKET_TLS && socket->tls_writes++ >= TLS_WRITES_REPORTED) {
            keep_emit(task, ciphertext_record(task, socket), NULL, 0);
            return;
        }
        size_t count = load_spans(task, transfer->shape, 0);
        uint64_t total = spans_size(spans, count);
        if (transfer->shape == SHAPE_OPAQUE) total = task->call.args[transfer->number == SYS_splice ? 4 : 3];
        task->awaits_exit = socket->outcome == OUTCOME_PENDING;
        if (!classify(task, socket, count, total) || skips(task, socket, count, total)) return;
        /* The reply must find its trap in place, and another process may have made the first write. */
        traps_update(task);
        if (socket->state == SOCKET_PLAIN)
            memory_preview(task, socket_record(task, socket, RECORD_WRITE_BEGIN), spans, count);
    } else if (socket->state == SOCKET_TLS || socket->kind == KIND_UDP ||
               (model_only && socket->interest == INTEREST_NONE && socket->skips) ||
               flags_of(task, transfer) & (MSG_PEEK | MSG_ERRQUEUE)) {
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
    if (socket->kind == KIND_STDIO) {
        stdio_moved(task, socket, transfer->writes, spans, load_spans(task, transfer->shape, message), size);
        return;
    }
    /* On a Unix socket, a server that speaks first does not speak HTTP. */
    if (screen_pending(socket)) socket->state = SOCKET_IGNORED;
    if (socket->state == SOCKET_IGNORED) return;
    size_t count = load_spans(task, transfer->shape, message);
    if (socket->state == SOCKET_TLS) {
        if (transfer->writes) memory_emit(task, ciphertext_record(task, socket), spans, count, size);
        return;
    }
    if (socket->state == SOCKET_UNKNOWN) {
        Head head = load_head(task, count, size);
        socket_classify(task, socket, head.size > 2 && begins_record(&head) ? SOCKET_TLS : SOCKET_PLAIN);
        if (socket->state == SOCKET_TLS) return;
        traps_update(task);
    }
    if (!transfer->writes && socket->interest == INTEREST_ASKED) socket->interest = INTEREST_ANSWERED;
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
    if (result) outcome_learn(task, task->socket, result);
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
