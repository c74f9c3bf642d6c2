/* Standing in for the command: signals sent to the tracer go on to it, and the tracer stops when it does. */
#include "signals.h"
#include "queue.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <time.h>

#define TICK_SIGNAL (SIGRTMIN + 7)
enum { TICK_NS = 20 * 1000 * 1000, TWIN_MS = 500 };

static const int forwarded[] = {SIGHUP,   SIGINT,  SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2,
                                SIGWINCH, SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU};
static struct sigaction before[COUNT(forwarded)], tick_before;
static timer_t timer;
static bool taken;

/* Shared with the handlers, which run on any thread. */
static atomic_int root;
static atomic_bool ticked, stop_asked, end_asked;

static int root_stop; /* the signal that has the root stopped, until the tracer has stopped too */

/* The last delivery of each signal to the root that has not met its twin. */
static struct {
    pid_t sender;
    bool relayed;
    int64_t time_ms;
} last[NSIG];

static void on_tick(int signal) {
    (void)signal;
    ticked = true;
}

static void on_signal(int signal, siginfo_t *info, void *context) {
    (void)context;
    int saved = errno;
    pid_t target = root;
    bool stops = signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
    if (stops || signal == SIGCONT) stop_asked = stops;
    if (!target) {
        if (!stops && signal != SIGCONT && signal != SIGWINCH) end_asked = true;
    } else if (info->si_code == SI_KERNEL) {
        /* A terminal signals the whole group, but on hanging up only the session's leader. */
        bool hangup = (signal == SIGHUP || signal == SIGCONT) && getsid(0) == getpid();
        if (hangup || getpgid(target) != getpgrp()) kill(target, signal);
    } else if (info->si_pid != target) {
        sigqueue(target, signal, (union sigval){.sival_int = info->si_pid});
    }
    errno = saved;
}

void signals_take(void) {
    root = root_stop = 0;
    ticked = stop_asked = end_asked = false;
    memset(last, 0, sizeof last);
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    for (size_t index = 0; index < COUNT(forwarded); index++)
        sigaction(forwarded[index], &action, &before[index]);
    /* Without SA_RESTART: a tick is there to interrupt waitpid. */
    sigaction(TICK_SIGNAL, &(struct sigaction){.sa_handler = on_tick}, &tick_before);
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = TICK_SIGNAL};
    event._sigev_un._tid = (pid_t)syscall(SYS_gettid);
    timer_create(CLOCK_MONOTONIC, &event, &timer);
    taken = true;
}

static void restore(void) {
    for (size_t index = 0; index < COUNT(forwarded); index++)
        sigaction(forwarded[index], &before[index], NULL);
    sigaction(TICK_SIGNAL, &tick_before, NULL);
}

void engine_release(void) {
    if (!taken) return;
    timer_delete(timer);
    restore();
    taken = false;
}

void signals_in_child(void) {
    restore();
    /* Python ignores these at start-up, and exec would pass that on. */
    signal(SIGPIPE, SIG_DFL);
    signal(SIGXFSZ, SIG_DFL);
}

/* 0 once the root is reaped and its pid may be another's. */
void signals_forward_to(pid_t pid) {
    root = pid;
    if (pid && end_asked) kill(pid, SIGTERM);
}

bool signals_want_end(void) { return end_asked; }

static bool has_terminal(void) {
    int fd = open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return fd >= 0 && close(fd) == 0;
}

static bool is_shells_job(void) {
    return has_terminal() && getsid(getppid()) == getsid(0) && getpgid(getppid()) != getpgrp();
}

/* The signal to deliver, or 0. One sent to the process group reaches the root both directly and
 * through the tracer; the later twin is dropped. A relayed one gets its true sender back. */
int signals_deliver(Task *task, int signal) {
    siginfo_t info;
    if (task->process->pid != root || ptrace(PTRACE_GETSIGINFO, task->tid, 0, &info)) return signal;
    bool relayed = info.si_code == SI_QUEUE && info.si_pid == getpid();
    if (relayed) {
        info.si_code = SI_USER;
        info.si_pid = info.si_value.sival_int;
        ptrace(PTRACE_SETSIGINFO, task->tid, 0, &info);
    }
    /* As a shell's `suspend`, or a program in raw mode at Ctrl-Z: it expects `fg` to continue it. */
    if (signal == SIGSTOP && info.si_code <= 0 && info.si_pid == root && is_shells_job()) stop_asked = true;
    if (info.si_code != SI_USER) return signal;
    int64_t now = monotonic_ms();
    bool twin = last[signal].sender == info.si_pid && last[signal].relayed != relayed &&
                now - last[signal].time_ms < TWIN_MS;
    last[signal].sender = info.si_pid;
    last[signal].relayed = relayed;
    last[signal].time_ms = twin ? 0 : now;
    return twin ? 0 : signal;
}

/* `signal` is 0 when the root runs again. The tracer follows only a stop of the whole job: whoever
 * stops the root alone will continue it alone, and a stopped tracer could not let it go on. It
 * follows at the next tick, so that the other processes can act on the same key press first. */
void signals_root_stopped(int signal) {
    root_stop = signal && (stop_asked || (signal != SIGSTOP && has_terminal())) ? signal : 0;
    if (!root_stop) return;
    signals_tick_soon();
    ticked = false; /* one that was due for another reason comes too early */
}

static void set_timer(long interval_ns) {
    timer_settime(timer, 0, &(struct itimerspec){{0, interval_ns}, {0, interval_ns}}, NULL);
}

/* From any thread. Ticks repeat until one is seen, since one may land just before waitpid. */
void signals_tick_soon(void) { set_timer(TICK_NS); }

static void stop_self(int signal) {
    struct sigaction ours;
    bool caught = sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, &ours) == 0;
    raise(signal);
    if (caught) sigaction(signal, &ours, NULL);
}

/* Whether a tick has come since the last call. */
bool signals_ticked(void) {
    if (!ticked) return false;
    ticked = false;
    set_timer(0);
    if (root_stop) stop_self(root_stop);
    root_stop = 0;
    return true;
}

/* The engine's thread listens while the tree runs, whatever mask it inherited; the command has its
 * own copy by then. Afterwards it must not: a late tick would meet the default action. */
void signals_listen(bool listen) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, TICK_SIGNAL);
    for (size_t index = 0; index < COUNT(forwarded); index++) sigaddset(&set, forwarded[index]);
    pthread_sigmask(listen ? SIG_UNBLOCK : SIG_BLOCK, &set, NULL);
}
