/* Getting each followed descriptor under a filter: by moving it, or by adding a filter for it. */
#include "traps.h"
#include "keep.h"
#include "queue.h"
#include "sockets.h"
#include "tracee.h"

#include <fcntl.h>
#include <linux/seccomp.h>

/* Every filter runs at every read, so after a few single descriptors whole blocks are trapped. */
enum { SINGLE_TRAPS = 8, BLOCK = 64 };

static bool covers(Trap trap, unsigned fd, Depth depth) {
    return fd >= trap.first && fd <= trap.last && trap.depth >= depth;
}

static bool is_trapped(const Process *process, unsigned fd, Depth depth) {
    EACH(const Trap, trap, process->traps)
        if (covers(*trap, fd, depth)) return true;
    return covers(reserved, fd, depth) || covers(quiet, fd, depth);
}

/* A new socket avoids the numbers that are trapped more deeply than it may need, until the process has shown
 * that it needs such traps all the time. */
static unsigned lowest_wanted(const Process *process, Trap range) {
    unsigned fd = range.first;
    if ((process->sites.count || model_only) && process->traps.count < SINGLE_TRAPS)
        while (fd < range.last && is_trapped(process, fd, range.depth + 1)) fd++;
    return fd;
}

/* Moves a descriptor that the tracee has not yet been told of. Returns where it now is. */
int trap_move(Task *task, int fd, const Socket *socket) {
    /* A program that has closed a standard stream counts on getting its number back. */
    if (fd <= STDERR_FILENO || (unsigned)fd >= reserved.first || socket->kind == KIND_STDIO) return fd;
    long flags = INJECT(task, SYS_fcntl, (uint64_t)fd, F_GETFD);
    if (flags < 0) return fd;
    uint64_t command = flags & FD_CLOEXEC ? F_DUPFD_CLOEXEC : F_DUPFD;
    long moved = INJECT(task, SYS_fcntl, (uint64_t)fd, command,
                        lowest_wanted(task->process, socket->quiet ? quiet : reserved));
    if (moved < 0) return fd;
    bool fits = moved <= (long)quiet.last;
    INJECT(task, SYS_close, (uint64_t)(fits ? fd : moved));
    if (!fits) return fd;
    inject_result(task, moved);
    return (int)moved;
}

/* Growing the descriptor table up to the reserved range takes some 10 ms once there are threads. */
void traps_make_room(Task *task) {
    if (task->process->tasks > 1) return;
    long fd = INJECT(task, SYS_eventfd2, 0, 0);
    if (fd < 0) return;
    long copy = INJECT(task, SYS_fcntl, (uint64_t)fd, F_DUPFD, reserved.first);
    if (copy >= 0) INJECT(task, SYS_close, (uint64_t)copy);
    INJECT(task, SYS_close, (uint64_t)fd);
}

static long install(Task *task, Trap trap) {
    struct Program {
        struct sock_fprog header;
        Filter filter;
    } program;
    memset(&program, 0, sizeof program);
    filter_trap(&program.filter, trap);
    uint64_t page = inject_scratch(task);
    program.header =
        (struct sock_fprog){program.filter.length, (void *)(page + offsetof(struct Program, filter))};
    size_t size = offsetof(struct Program, filter) + program.filter.length * sizeof *program.filter.code;
    if (!page || size > PAGE_BYTES || !memory_write(task, page, &program, size)) return -EFAULT;
    uint64_t flags = SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    long result = INJECT(task, SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, page);
    return result > 0 ? -EBUSY : result; /* a thread with filters of its own */
}

/* A thread already asleep in a read has passed the filters. Interrupted, it restarts the call. */
static void restart_reader(Task *task, void *trapped_fd) {
    char text[256];
    int number, status;
    unsigned fd;
    if (task == stopped || task->process != stopped->process || task->awaits_exit || task->parked_until)
        return;
    if (proc_read(task->tid, "syscall", text, sizeof text) <= 0) return;
    if (sscanf(text, "%d %x", &number, &fd) != 2 || fd != *(unsigned *)trapped_fd) return;
    for (const Transfer *transfer = transfers; transfer < transfers + transfer_count; transfer++) {
        if (transfer->number != number || transfer->writes) continue;
        if (ptrace(PTRACE_INTERRUPT, task->tid, 0, 0) == 0 && wait_for(task->tid, &status))
            wait_defer(task->tid, status);
    }
}

/* Adds the filters that this process's sockets need by now. */
void traps_update(Task *task) {
    Process *process = task->process;
    EACH(Descriptor, held, process->descriptors) {
        const Socket *socket = held->socket;
        unsigned fd = (unsigned)held->fd;
        Depth depth = socket_depth(socket);
        if (socket->state == SOCKET_IGNORED || is_trapped(process, fd, depth)) continue;
        Trap trap = {fd, fd, depth};
        if (process->traps.count >= SINGLE_TRAPS && socket->kind != KIND_STDIO)
            trap = (Trap){fd - fd % BLOCK, fd - fd % BLOCK + BLOCK - 1, depth};
        /* Noted even if it fails, so that it is tried and reported once. */
        APPEND(process->traps, trap);
        long result = install(task, trap);
        bool in_use = socket->kind != KIND_STDIO || socket->state == SOCKET_RPC;
        if (result < 0 && in_use && !memory_gone(task))
            notice(process->pid, true, "socket-not-followed descriptor %u could not be trapped: %s", fd,
                   strerror((int)-result));
        if (result < 0 || depth != DEPTH_READS || process->tasks == 1) continue;
        inject_reveal(task);
        tasks_each(restart_reader, &fd);
    }
}
