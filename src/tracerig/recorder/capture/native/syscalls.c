/* The trapped syscalls that make, copy and close sockets, load code, or hide or confine a process. */
#include "files.h"
#include "keep.h"
#include "probes.h"
#include "queue.h"
#include "sockets.h"
#include "traps.h"

#include <linux/net.h>
#include <netinet/in.h>
#include <sys/prctl.h>

/* The port of an IPv4 or IPv6 address in the tracee, or 0. Both keep it in the same place. */
static int port_at(Task *task, uint64_t address) {
    struct sockaddr_in peer;
    if (!FETCH(task, address, &peer)) return 0;
    return peer.sin_family == AF_INET || peer.sin_family == AF_INET6 ? ntohs(peer.sin_port) : 0;
}

/* Done at the entry: by the exit, another thread may have been given the same number. */
static void close_between(Task *task, unsigned first, unsigned last) {
    Process *process = task->process;
    for (size_t index = process->descriptors.count; index--;) {
        int fd = process->descriptors.items[index].fd;
        if ((unsigned)fd < first || (unsigned)fd > last) continue;
        socket_audit(task, fd);
        socket_detach(process, fd);
    }
}

/* A socket sent over a Unix socket arrives under a number that no filter knows. */
static void check_passed_sockets(Task *task) {
    struct msghdr message;
    _Alignas(struct cmsghdr) char control[2048];
    if (!task->process->descriptors.count || !FETCH(task, task->call.args[1], &message)) return;
    size_t size = memory_read(task, (uint64_t)message.msg_control, control,
                              MIN(message.msg_controllen, sizeof control));
    message = (struct msghdr){.msg_control = control, .msg_controllen = size};
    for (struct cmsghdr *part = CMSG_FIRSTHDR(&message); part; part = CMSG_NXTHDR(&message, part)) {
        if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS) continue;
        size_t end = MIN(part->cmsg_len, (size_t)(control + size - (char *)part));
        for (size_t at = CMSG_LEN(0); at + sizeof(int) <= end; at += sizeof(int)) {
            int fd;
            memcpy(&fd, (char *)part + at, sizeof fd);
            Socket *socket = socket_find(task->process, (uint64_t)fd);
            if (socket && socket->port)
                notice(task->process->pid, true,
                       "socket-not-followed it sent its connection to port %d to another process",
                       socket->port);
            else if (socket && socket->state == SOCKET_PLAIN)
                notice(task->process->pid, true,
                       "socket-not-followed it sent a connection to another process");
        }
    }
}

/* The program's own filter might kill it for the syscalls that a ring takes. */
static void on_sandbox(Process *process) {
    process->sandboxed = true;
    ring_close(process);
}

void syscall_entered(Task *task) {
    const uint64_t *args = task->call.args;
    const Transfer *transfer = transfer_of(task);
    if (task->call.number == SYS_sendmsg) check_passed_sockets(task);
    if (task->call.number == SYS_sendto && args[3] & MSG_FASTOPEN)
        socket_connected(task, socket_find(task->process, args[0]), args[4], args[5]);
    if (transfer) {
        transfer_entered(task, transfer);
        return;
    }
    const FileCall *file_call = file_call_of(task);
    if (file_call) file_entered(task, file_call);
    Socket *socket = socket_find(task->process, args[0]);
    switch (task->call.number) {
    case SYS_connect:
        socket_connected(task, socket, args[1], args[2]);
        task->awaits_exit = socket && socket->outcome == OUTCOME_PENDING;
        break;
    case SYS_getsockopt:
        task->awaits_exit = socket && socket->outcome == OUTCOME_PENDING && args[2] == SO_ERROR;
        break;
    case SYS_close: close_between(task, (unsigned)args[0], (unsigned)args[0]); break;
    case CLOSE_RANGE:
        if (!(args[2] & ONLY_ON_EXEC)) close_between(task, (unsigned)args[0], (unsigned)args[1]);
        break;
    case SYS_exit_group:
        EACH(Descriptor, held, task->process->descriptors) socket_audit(task, held->fd);
        break;
    case SYS_write:
        if ((int)args[0] == STUB_MAGIC) report_written(task);
        break;
    case SYS_clone: /* only with CLONE_UNTRACED */
    case SYS_ptrace:
        notice(
            task->process->pid, false,
            "program-changed it needs ptrace, which a traced program cannot use. If that is LeakSanitizer, "
            "set ASAN_OPTIONS=detect_leaks=0 (or LSAN_OPTIONS). Run a debugger or strace outside tracerig");
        break;
    case SYS_seccomp: on_sandbox(task->process); break;
    case SYS_prctl:
        if (args[0] == PR_SET_SECCOMP) on_sandbox(task->process);
        if (args[0] != PR_SET_DUMPABLE || args[1] > 1) break;
        if (args[1] == 0) memory_hold(task);
        task->process->hidden = args[1] == 0;
        break;
    case SYS_dup2:
    case SYS_dup3:
        if ((int)args[0] != (int)args[1]) socket_audit(task, (int)args[1]);
        task->awaits_exit = true;
        break;
    case SYS_dup:
    case SYS_fcntl:
    case SYS_socket:
    case SYS_mmap: task->awaits_exit = true; break;
    default: break;
    }
}

static void follow(Task *task, int fd, Socket *socket, bool movable) {
    if (!socket) {
        socket_detach(task->process, fd);
        return;
    }
    socket_attach(task->process, movable ? trap_move(task, fd, socket) : fd, socket);
    traps_update(task);
}

/* At a call of socket() that the filter has trapped. */
static Socket *socket_asked_for(const Task *task) {
    if ((int)task->call.args[0] == AF_UNIX) return socket_new(KIND_UNIX);
    if ((task->call.args[1] & SOCKET_TYPE_MASK) == SOCK_DGRAM) return socket_new(KIND_UDP);
    Socket *socket = socket_new(KIND_TCP);
    /* A lone thread can be watched until its first write, which may show that no trap is needed. */
    socket->quiet = model_only && task->process->tasks == 1;
    return socket;
}

void syscall_returned(Task *task, long result) {
    long number = task->call.number;
    const FileCall *file_call = file_call_of(task);
    Socket *socket = socket_find(task->process, task->call.args[0]);
    if (task->socket) transfer_returned(task, result);
    else if (file_call) file_returned(task, file_call, result);
    else if (number == SYS_connect || transfer_of(task)) outcome_learn(task, socket, result);
    else if (result < 0) return;
    else if (number == SYS_getsockopt) outcome_read(task, socket, task->call.args[3]);
    else if (number == SYS_mmap) image_mapped(task, (uint64_t)result);
    else if (number == SYS_socket) follow(task, (int)result, socket_asked_for(task), true);
    else if (number == SYS_dup || number == SYS_fcntl) follow(task, (int)result, socket, true);
    else if (number == SYS_dup2 || number == SYS_dup3) follow(task, (int)result, socket, false);
}

/* The entry of any syscall of a thread that has just connected or forked. Filters run after this stop. */
void syscall_stepped(Task *task) {
    if (!task->steps) return;
    const Transfer *transfer = transfer_of(task);
    Socket *socket = transfer ? socket_find(task->process, task->call.args[transfer->fd]) : NULL;
    if (socket && socket->watched && socket->state == SOCKET_UNKNOWN)
        transfer_glanced(task, transfer, socket);
    bool multiplies = task->call.number == SYS_clone || task->call.number == CLONE3;
    task->steps = sockets_undecided(task->process, task->steps == 1 || multiplies) ? task->steps - 1 : 0;
    traps_update(task);
}

void syscall_foreign(Task *task) {
    uint64_t address = (uint32_t)task->call.args[1];
    if (task->call.number == I386_SOCKETCALL) {
        uint32_t packed[2];
        if (task->call.args[0] != SYS_CONNECT || !FETCH(task, address, &packed)) return;
        address = packed[1];
    }
    int port = port_at(task, address);
    if (port)
        notice(task->process->pid, true, "socket-not-followed it connected to port %d with 32-bit syscalls",
               port);
}
