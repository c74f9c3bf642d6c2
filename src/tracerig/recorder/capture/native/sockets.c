/* Which descriptors are followed sockets, and the check that no byte passed them unseen. */
#include "sockets.h"
#include "keep.h"
#include "queue.h"
#include "tracee.h"
#include "traps.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

/* After a connect, this many of the thread's syscalls are watched for a read that comes before any write. */
enum { STEPS = 48 };

static uint64_t numbers;
/* The ports on which the latest connection was TLS. There the client speaks first. */
static bool tls_ports[UINT16_MAX + 1];
enum { HTTPS_PORT = 443 };

void sockets_forget(void) { memset(tls_ports, 0, sizeof tls_ports); }

static Descriptor *find(const Process *process, int fd) {
    EACH(Descriptor, held, process->descriptors)
        if (held->fd == fd) return held;
    return NULL;
}

Socket *socket_find(const Process *process, uint64_t fd) {
    Descriptor *held = find(process, (int)fd);
    return held ? held->socket : NULL;
}

Socket *socket_new(SocketKind kind) {
    Socket *socket = resize(NULL, sizeof *socket);
    *socket = (Socket){.number = ++numbers, .kind = kind};
    return socket;
}

Record socket_record(const Task *task, const Socket *socket, RecordKind kind) {
    return task_record(task, kind, -1 - (int32_t)task->call.number, socket->number);
}

static void free_if_unused(Socket *socket, pid_t pid) {
    if (socket->descriptors || socket->calls) return;
    if (socket->skipped)
        emit((Record){RECORD_SKIPPED_OUTBOUND, .pid = pid, .tag = -1, .object = socket->number,
                      .value = (int64_t)socket->skipped},
             NULL, 0);
    if (socket->state == SOCKET_PLAIN || socket->state == SOCKET_TLS)
        emit((Record){.kind = RECORD_CLOSED, .pid = pid, .tag = -1, .object = socket->number}, NULL, 0);
    outcome_end(socket, pid);
    free(socket);
}

void socket_attach(Process *process, int fd, Socket *socket) {
    socket->descriptors++;
    socket_detach(process, fd);
    APPEND(process->descriptors, ((Descriptor){fd, socket}));
}

void socket_detach(Process *process, int fd) {
    Descriptor *held = find(process, fd);
    if (!held) return;
    Socket *socket = held->socket;
    REMOVE(process->descriptors, held);
    socket->descriptors--;
    free_if_unused(socket, process->pid);
}

void socket_call_ended(Task *task) {
    if (!task->socket) return;
    task->socket->calls--;
    free_if_unused(task->socket, task->process->pid);
    task->socket = NULL;
}

static void note_port(Socket *socket) {
    /* IPv4 and IPv6 keep it in the same place. */
    if (socket->kind == KIND_TCP) socket->port = ntohs(((struct sockaddr_in *)&socket->peer)->sin_port);
}

/* Reads of TLS should cost no stop, but a server may speak before the client has shown what it is. A lone
 * thread is watched for that. Among several threads or processes, any may read. */
void socket_connected(Task *task, Socket *socket, uint64_t address, uint64_t size) {
    if (!socket || socket->kind == KIND_UDP || socket->state != SOCKET_UNKNOWN) return;
    socket->peer_size = (socklen_t)memory_read(task, address, &socket->peer, MIN(size, sizeof socket->peer));
    note_port(socket);
    if (socket->kind != KIND_TCP) return;
    outcome_attempt(task, socket);
    const Process *process = task->process;
    socket->wants_reads |= socket->descriptors > 1;
    socket->skips = model_only;
    bool client_first = socket->port == HTTPS_PORT || tls_ports[socket->port];
    if (!model_only && !(process->sites.count && client_first)) {
        /* With no probes there is no TLS whose speed matters. */
        socket->wants_reads |= !process->sites.count || process->tasks > 1;
        socket->watched = !socket->wants_reads;
    }
    socket->quiet &= !client_first && process->tasks == 1 && task->call.number == SYS_connect;
    socket->watched |= socket->quiet;
    if (socket->watched) task->steps = STEPS;
    traps_update(task);
}

/* Whether a watched socket has yet to show what it carries. With `trap`, a filter takes over. */
bool sockets_undecided(Process *process, bool trap) {
    bool any = false;
    EACH(Descriptor, held, process->descriptors) {
        Socket *socket = held->socket;
        if (!socket->watched || socket->state != SOCKET_UNKNOWN) continue;
        socket->wants_reads |= trap && !model_only;
        socket->quiet &= !trap;
        any |= model_only ? socket->quiet : !socket->wants_reads;
    }
    return any;
}

Depth socket_depth(const Socket *socket) {
    if (socket->kind == KIND_STDIO) return DEPTH_BLOCKS;
    bool followed = socket->state == SOCKET_PLAIN && (!model_only || socket->interest != INTEREST_NONE);
    if (followed || (socket->wants_reads && socket->state != SOCKET_TLS)) return DEPTH_READS;
    return socket->quiet ? DEPTH_CONTROL : DEPTH_WRITES;
}

void socket_classify(Task *task, Socket *socket, SocketState state) {
    if (socket->state == state) return;
    if (socket->state == SOCKET_UNKNOWN) tls_ports[socket->port] = state == SOCKET_TLS;
    socket->state = state;
    emit(socket_record(task, socket, state == SOCKET_TLS ? RECORD_TLS : RECORD_PLAIN), &socket->peer,
         socket->peer_size);
}

static void report_unseen(Task *task, Socket *socket, RecordKind kind, int64_t count) {
    static const char reason[] = "they passed the socket unseen, as with io_uring";
    if (count <= 0) return;
    socket_classify(task, socket, SOCKET_PLAIN);
    Record record = socket_record(task, socket, kind);
    record.value = count;
    emit(record, reason, strlen(reason));
}

/* CLOSE, CLOSE_WAIT and LAST_ACK. */
static bool has_fin(const TcpInfo *info) { return info->state >= 7 && info->state <= 9; }

/* Before a socket's last descriptor goes, compares the kernel's byte counts with what was seen.
 * This catches every way around the traps. Each count taken from the kernel is a lower bound. */
void socket_audit(Task *task, int fd) {
    Socket *socket = socket_find(task->process, (uint64_t)fd);
    if (!socket || socket->kind != KIND_TCP || socket->descriptors > 1 || socket->audited) return;
    socket->audited = true;

    struct Answers {
        TcpInfo info;
        socklen_t size;
        int unread;
    } answers = {.size = sizeof answers.info};
    uint64_t page = inject_scratch(task), descriptor = (uint64_t)fd;
    uint64_t size = page + offsetof(struct Answers, size), number = page + offsetof(struct Answers, unread);
    bool compares = socket->state != SOCKET_TLS && !socket->calls;
    if (!page || !memory_write(task, page, &answers, sizeof answers) ||
        INJECT(task, SYS_getsockopt, descriptor, IPPROTO_TCP, TCP_INFO, page, size) ||
        (compares && INJECT(task, SYS_ioctl, descriptor, FIONREAD, number)) || !FETCH(task, page, &answers))
        return;
    const TcpInfo *info = &answers.info;
    socket->counted = true;
    socket->kernel_sent = info->bytes_sent - info->bytes_retrans + info->notsent_bytes;
    socket->kernel_received = info->bytes_received - (info->bytes_received && has_fin(info));
    /* The SYN counts among the bytes that the peer acknowledges. */
    if (info->bytes_acked) outcome_learn(task, socket, 0);
    if (socket->outcome == OUTCOME_PENDING &&
        !INJECT(task, SYS_getsockopt, descriptor, SOL_SOCKET, SO_ERROR, number, size))
        outcome_read(task, socket, number);
    if (!compares) return;
    int64_t unsent = (int64_t)(info->bytes_sent - info->bytes_retrans - socket->sent);
    if (socket->quiet) socket->skipped = (uint64_t)unsent + info->notsent_bytes;
    report_unseen(task, socket, RECORD_LOST_OUTBOUND, unsent - (int64_t)socket->skipped);
    /* A write may have sent less than it asked to. */
    socket->skipped = MIN(socket->skipped, (uint64_t)(unsent + info->notsent_bytes));
    /* The kernel counts the peer's FIN as a byte. */
    int64_t unseen = (int64_t)(info->bytes_received - socket->received) - answers.unread;
    if (socket->skips) report_unseen(task, socket, RECORD_SKIPPED_INBOUND, unseen - has_fin(info));
    else if (unseen > 1) report_unseen(task, socket, RECORD_LOST_INBOUND, unseen);
}

/* After a fork, the other process may make the first write, and this one would then not be stopped to
 * get its trap. True if it may need one. */
bool sockets_shared(Process *process) {
    bool any = false;
    EACH(Descriptor, held, process->descriptors) {
        if (held->socket->kind == KIND_STDIO) continue;
        if (held->socket->quiet && held->socket->state == SOCKET_PLAIN) continue;
        held->socket->wants_reads |= held->socket->port != 0;
        any |= held->socket->state == SOCKET_UNKNOWN || held->socket->state == SOCKET_PLAIN;
    }
    return any;
}

void sockets_after_exec(Task *task) {
    Process *process = task->process;
    for (size_t index = process->descriptors.count; index--;) {
        int fd = process->descriptors.items[index].fd;
        if (!stdio_channel(task, fd)) socket_detach(process, fd);
    }
    stdio_executed(task);
    traps_update(task);
}

void engine_inherit(int fd, int first_fd) {
    Socket *socket =
        fd == first_fd ? socket_new(KIND_TCP) : socket_find(stopped->process, (uint64_t)first_fd);
    socket->peer_size = sizeof socket->peer;
    if (getpeername(fd, (struct sockaddr *)&socket->peer, &socket->peer_size)) socket->peer_size = 0;
    note_port(socket);
    socket->wants_reads = socket->audited = true;
    socket_attach(stopped->process, fd, socket);
}
