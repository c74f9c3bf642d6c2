/* Under ptrace even an ignored signal wakes a thread, and so does the engine's own PTRACE_INTERRUPT. The
 * kernel restarts most calls by itself. Those that it fails with EINTR, or cuts short, are resumed here. */
#include "resume.h"
#include "queue.h"
#include "signals.h"
#include "tracee.h"

#include <sys/socket.h>
#include <time.h>

/* The kernel's own code for "restart, unless a handler runs". */
enum { RESTART_UNLESS_HANDLED = 514 };

const Wait waits[] = {
    {SYS_epoll_wait, LIMIT_MS, 3, 0},
    {SYS_epoll_pwait, LIMIT_MS, 3, 0},
    {441 /* epoll_pwait2 */, LIMIT_TIMESPEC, 3, 0},
    {SYS_rt_sigtimedwait, LIMIT_TIMESPEC, 2, -EAGAIN},
    {SYS_semtimedop, LIMIT_TIMESPEC, 3, -EAGAIN},
    {SYS_io_getevents, LIMIT_TIMESPEC, 4, 0},
    {SYS_semop, LIMIT_NONE, 0, 0},
    {SYS_accept, LIMIT_SOCKET, SO_RCVTIMEO, -EAGAIN},
    {SYS_accept4, LIMIT_SOCKET, SO_RCVTIMEO, -EAGAIN},
    {SYS_read, LIMIT_SOCKET, SO_RCVTIMEO, -EAGAIN},
    {SYS_readv, LIMIT_SOCKET, SO_RCVTIMEO, -EAGAIN},
    {SYS_recvfrom, LIMIT_SOCKET, SO_RCVTIMEO, -EAGAIN},
    {SYS_recvmsg, LIMIT_SOCKET, SO_RCVTIMEO, -EAGAIN},
    {SYS_recvmmsg, LIMIT_SOCKET, SO_RCVTIMEO, -EAGAIN},
    {SYS_connect, LIMIT_SOCKET, SO_SNDTIMEO, -EINPROGRESS},
    {SYS_write, LIMIT_SOCKET, SO_SNDTIMEO, -EAGAIN},
    {SYS_writev, LIMIT_SOCKET, SO_SNDTIMEO, -EAGAIN},
    {SYS_sendto, LIMIT_SOCKET, SO_SNDTIMEO, -EAGAIN},
    {SYS_sendmsg, LIMIT_SOCKET, SO_SNDTIMEO, -EAGAIN},
    {SYS_sendmmsg, LIMIT_SOCKET, SO_SNDTIMEO, -EAGAIN},
    {SYS_sendfile, LIMIT_SOCKET, SO_SNDTIMEO, -EAGAIN},
};
const size_t wait_count = COUNT(waits);

static const Wait *wait_of(long number) {
    for (const Wait *wait = waits; wait < waits + wait_count; wait++)
        if (wait->number == number) return wait;
    return NULL;
}

static bool is_ignored(const Task *task, int signal) {
    char text[4096];
    if (proc_read(task->tid, "status", text, sizeof text) <= 0) return false;
    const char *ignored = strstr(text, "\nSigIgn:"), *caught = strstr(text, "\nSigCgt:");
    if (!ignored || !caught) return false;
    uint64_t bit = UINT64_C(1) << (signal - 1);
    if (strtoull(ignored + strlen("\nSigIgn:"), NULL, 16) & bit) return true;
    bool by_default = signal == SIGCHLD || signal == SIGWINCH || signal == SIGURG || signal == SIGCONT;
    return by_default && !(strtoull(caught + strlen("\nSigCgt:"), NULL, 16) & bit);
}

/* A call on one buffer that returns early only for a signal, if its descriptor blocks. */
static bool is_short(const Regs *regs) {
    bool fills = regs->orig_rax == SYS_write || regs->orig_rax == SYS_sendto ||
                 (regs->orig_rax == SYS_recvfrom && (regs->r10 & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL);
    return fills && (long)regs->rax > 0 && regs->rax < regs->rdx;
}

/* Puts the registers back as the program last had them, with what the call has moved by now. */
static void give_back(Resume *resume, Regs *regs, long result) {
    regs->rsi -= resume->moved;
    regs->rdx += resume->moved;
    regs->rax = resume->moved ? resume->moved + (uint64_t)(result > 0 ? result : 0) : (uint64_t)result;
    resume->moved = 0;
}

/* At the delivery of `signal`, or with 0 after an interrupt. Several such stops may come in a row. */
void resume_woken(Task *task, int signal) {
    Resume *resume = &task->resume;
    Regs regs;
    if (ptrace(PTRACE_GETREGS, task->tid, 0, &regs) || regs.cs != 0x33) return;
    bool was_armed = resume->phase == RESUME_ARMED;
    if (was_armed && (long)regs.rax != -RESTART_UNLESS_HANDLED) {
        /* The kernel has already stepped back to the syscall instruction, so the call is as good as made. */
        if (!signal || is_ignored(task, signal)) return;
        regs.rip += SYSCALL_LENGTH;
        regs.orig_rax = regs.rax;
    }
    if (was_armed) give_back(resume, &regs, -EINTR);
    bool cut = ((long)regs.rax == -EINTR && wait_of((long)regs.orig_rax)) || is_short(&regs);
    if (!cut) return;
    if (resume->number != (long)regs.orig_rax) *resume = (Resume){.number = (long)regs.orig_rax};
    if (signal && !is_ignored(task, signal)) {
        *resume = (Resume){0};
        regs.orig_rax = (uint64_t)-1; /* so that no later stop takes it for a call to resume */
    } else {
        resume->phase = RESUME_ARMED;
        resume->moved = is_short(&regs) ? regs.rax : 0;
        regs.rsi += resume->moved;
        regs.rdx -= resume->moved;
        regs.rax = (uint64_t)-RESTART_UNLESS_HANDLED;
    }
    ptrace(PTRACE_SETREGS, task->tid, 0, &regs);
}

/* In milliseconds, or -1 for no limit. */
static int64_t limit_of(Task *task, const Wait *wait) {
    const uint64_t *args = task->call.args;
    struct timespec span;
    if (wait->limit == LIMIT_MS) return (int)args[wait->where];
    if (wait->limit == LIMIT_TIMESPEC && FETCH(task, args[wait->where], &span) && span.tv_sec < INT32_MAX)
        return span.tv_sec * 1000 + (span.tv_nsec + 999999) / 1000000;
    if (wait->limit != LIMIT_SOCKET) return -1;
    struct Option {
        struct timeval span;
        socklen_t size;
    } option = {.size = sizeof option.span};
    uint64_t page = inject_scratch(task);
    bool known = page && memory_write(task, page, &option, sizeof option) &&
                 !INJECT(task, SYS_getsockopt, args[0], SOL_SOCKET, (uint64_t)wait->where, page,
                         page + offsetof(struct Option, size)) &&
                 FETCH(task, page, &option) && option.span.tv_sec < INT32_MAX;
    int64_t limit = option.span.tv_sec * 1000 + (option.span.tv_usec + 999) / 1000;
    return known && limit ? limit : -1;
}

/* At each stop at the entry of a syscall. The filter traps every wait whose limit is an argument, because
 * nothing else would tell how much of it is left. A socket's limit counts from the first interruption. */
void resume_entered(Task *task) {
    Resume *resume = &task->resume;
    const Wait *wait = wait_of(task->call.number);
    if (resume->phase == RESUME_RUNNING) return;
    if (resume->phase != RESUME_ARMED) {
        bool timed = wait && wait->limit != LIMIT_SOCKET;
        *resume = timed ? (Resume){.number = wait->number, .began_ms = monotonic_ms()} : (Resume){0};
        return;
    }
    resume->phase = RESUME_RUNNING;
    int64_t limit = wait ? limit_of(task, wait) : -1;
    if (!resume->began_ms) resume->began_ms = monotonic_ms();
    resume->deadline_ms = limit < 0 ? 0 : resume->began_ms + limit + 1;
    if (resume->deadline_ms) signals_tick_in(resume->deadline_ms - monotonic_ms());
}

void resume_returned(Task *task, long result) {
    Resume *resume = &task->resume;
    Regs regs;
    if (resume->phase != RESUME_RUNNING || ptrace(PTRACE_GETREGS, task->tid, 0, &regs)) return;
    bool expired = resume->deadline_ms && monotonic_ms() >= resume->deadline_ms;
    if (expired && result == -EINTR) result = wait_of(resume->number)->expired;
    if (result == -EALREADY && resume->number == SYS_connect) result = -EINPROGRESS;
    give_back(resume, &regs, result);
    if (expired) regs.orig_rax = (uint64_t)-1;
    ptrace(PTRACE_SETREGS, task->tid, 0, &regs);
    /* An interrupted call keeps its start for the stop that follows. The next syscall's entry clears it. */
    resume->phase = (long)regs.rax == -EINTR || is_short(&regs) ? RESUME_CUT : RESUME_NONE;
    if (resume->phase == RESUME_NONE) *resume = (Resume){0};
}

static void expire(Task *task, void *soonest) {
    int64_t left = task->resume.deadline_ms - monotonic_ms();
    if (task->resume.phase != RESUME_RUNNING || !task->resume.deadline_ms) return;
    if (left <= 0) ptrace(PTRACE_INTERRUPT, task->tid, 0, 0);
    else *(int64_t *)soonest = MIN(*(int64_t *)soonest, left);
}

/* Ends the resumed calls whose time is up. Returns the milliseconds until the next one's is. */
int64_t resume_expire(void) {
    int64_t soonest = INT64_MAX;
    tasks_each(expire, &soonest);
    return soonest;
}
