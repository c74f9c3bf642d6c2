/* Which descriptors are followed sockets, and the check that no byte passed them unseen. */
#include "sockets.h"
#include "queue.h"
#include "tracee.h"
#include "traps.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

static uint64_t numbers;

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
    if (socket->state == SOCKET_PLAIN || socket->state == SOCKET_TLS)
        emit((Record){.kind = RECORD_CLOSED, .pid = pid, .tag = -1, .object = socket->number}, NULL, 0);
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

void socket_classify(Task *task, Socket *socket, SocketState state) {
    if (socket->state == state) return;
    socket->state = state;
    Record record = socket_record(task, socket, state == SOCKET_TLS ? RECORD_TLS : RECORD_PLAIN);
    record.value = socket->port;
    emit(record, NULL, 0);
}

static void report_unseen(Task *task, Socket *socket, RecordKind kind, int64_t count) {
    static const char reason[] =
        "they passed the socket unseen, as with io_uring or a server that speaks first";
    if (count <= 0) return;
    socket_classify(task, socket, SOCKET_PLAIN);
    Record record = socket_record(task, socket, kind);
    record.value = count;
    emit(record, reason, strlen(reason));
}

/* Before a socket's last descriptor goes, compares the kernel's byte counts with what was seen.
 * This catches every way around the traps. Each count taken from the kernel is a lower bound. */
void socket_audit(Task *task, int fd) {
    Socket *socket = socket_find(task->process, (uint64_t)fd);
    if (!socket || socket->kind != KIND_TCP || socket->state == SOCKET_TLS) return;
    if (socket->descriptors > 1 || socket->calls || socket->audited) return;
    socket->audited = true;

    struct Answers {
        struct tcp_info info;
        socklen_t size;
        int unread;
    } answers = {.size = sizeof answers.info};
    uint64_t page = inject_scratch(task), descriptor = (uint64_t)fd;
    if (!page || !memory_write(task, page, &answers, sizeof answers) ||
        INJECT(task, SYS_getsockopt, descriptor, IPPROTO_TCP, TCP_INFO, page,
               page + offsetof(struct Answers, size)) ||
        INJECT(task, SYS_ioctl, descriptor, FIONREAD, page + offsetof(struct Answers, unread)) ||
        !FETCH(task, page, &answers))
        return;
    const struct tcp_info *info = &answers.info;
    report_unseen(task, socket, RECORD_LOST_OUTBOUND,
                  (int64_t)(info->tcpi_bytes_sent - info->tcpi_bytes_retrans - socket->sent));
    /* The kernel counts the peer's FIN as a byte. */
    int64_t unseen = (int64_t)(info->tcpi_bytes_received - socket->received) - answers.unread;
    if (unseen > 1) report_unseen(task, socket, RECORD_LOST_INBOUND, unseen);
}

/* After a fork, the other process may make the first write, and this one would then not be stopped to
 * get its trap. True if it may need one. */
bool sockets_shared(Process *process) {
    bool any = false;
    EACH(Descriptor, held, process->descriptors) {
        held->socket->wants_reads |= held->socket->port != 0;
        any |= held->socket->state == SOCKET_UNKNOWN || held->socket->state == SOCKET_PLAIN;
    }
    return any;
}

void sockets_after_exec(Task *task) {
    Process *process = task->process;
    for (size_t index = process->descriptors.count; index--;) {
        char link[64];
        struct stat file;
        int fd = process->descriptors.items[index].fd;
        snprintf(link, sizeof link, "/proc/%d/fd/%d", task->tid, fd);
        if (stat(link, &file) || !S_ISSOCK(file.st_mode)) socket_detach(process, fd);
    }
    traps_update(task);
}

void engine_inherit(int fd, int first_fd, int port) {
    Socket *socket =
        fd == first_fd ? socket_new(KIND_TCP) : socket_find(stopped->process, (uint64_t)first_fd);
    socket->port = port;
    socket->wants_reads = socket->audited = true;
    socket_attach(stopped->process, fd, socket);
}
