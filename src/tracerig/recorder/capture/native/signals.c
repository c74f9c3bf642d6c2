/* Standing in for the command: signals sent to the tracer go on to it, and the tracer stops when it does. */
#include "signals.h"
#include "queue.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <time.h>

#define TICK_SIGNAL (SIGRTMIN + 7)
enum { TICK_MS = 20, TWIN_MS = 500 };

/* A terminal or a shell sends these. Any other goes on to the command only if another process sent it. */
static const int of_jobs[] = {SIGHUP,   SIGINT,  SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2,
                              SIGWINCH, SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU};
static struct sigaction before[NSIG];
static sigset_t caught;
static pid_t stand_in;
static timer_t timer;
static bool taken;

/* Shared with the handlers, which run on any thread. */
static atomic_int root;
static atomic_bool ticked, stop_asked, end_asked;

static int root_stop; /* the signal that has the root stopped, until the tracer has stopped too */
static int64_t stop_due_ms;

/* The last delivery of each signal to the root that has not met its twin. */
static struct {
    pid_t sender;
    bool relayed;
    int64_t time_ms;
} last[NSIG];

static bool is_for_command(int signal, const siginfo_t *info) {
    for (size_t index = 0; index < COUNT(of_jobs); index++)
        if (of_jobs[index] == signal) return true;
    bool sent = info->si_code == SI_USER || info->si_code == SI_QUEUE || info->si_code == SI_TKILL;
    return sent && info->si_pid != getpid();
}

/* The tracer's own fault, timer or broken pipe does what it would have done. */
static void take_as_before(int signal, siginfo_t *info, void *context) {
    const struct sigaction *old = &before[signal];
    if (old->sa_handler == SIG_DFL) {
        sigaction(signal, old, NULL);
        raise(signal);
    } else if (old->sa_flags & SA_SIGINFO) {
        old->sa_sigaction(signal, info, context);
    } else if (old->sa_handler != SIG_IGN) {
        old->sa_handler(signal);
    }
}

static void on_signal(int signal, siginfo_t *info, void *context) {
    if (!is_for_command(signal, info)) {
        if (signal == TICK_SIGNAL) ticked = true;
        else take_as_before(signal, info, context);
        return;
    }
    int saved = errno;
    pid_t target = root;
    bool stops = signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
    if (stops || signal == SIGCONT) stop_asked = stops;
    if (!target) {
        if (!stops && signal != SIGCONT && signal != SIGWINCH && signal != SIGURG) end_asked = true;
        signals_tick_soon();
    } else if (info->si_code == SI_KERNEL) {
        /* A terminal signals the whole group, but on hanging up only the session's leader. */
        bool hangup = (signal == SIGHUP || signal == SIGCONT) && getsid(0) == getpid();
        if (hangup || getpgid(target) != getpgrp()) kill(target, signal);
    } else if (info->si_pid != target) {
        sigqueue(target, signal, (union sigval){.sival_int = info->si_pid});
    }
    errno = saved;
}

void signals_take(pid_t other) {
    stand_in = other;
    root = root_stop = 0;
    ticked = stop_asked = end_asked = false;
    memset(last, 0, sizeof last);
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = TICK_SIGNAL};
    event._sigev_un._tid = (pid_t)syscall(SYS_gettid);
    timer_create(CLOCK_MONOTONIC, &event, &timer);
    sigemptyset(&caught);
    for (int signal = 1; signal < NSIG; signal++) {
        /* A tick is there to interrupt waitpid. */
        int flags = SA_SIGINFO | SA_ONSTACK | (signal == TICK_SIGNAL ? 0 : SA_RESTART);
        struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = flags};
        if (signal != SIGCHLD && sigaction(signal, &action, &before[signal]) == 0) sigaddset(&caught, signal);
    }
    taken = true;
}

void engine_relay(int pid) {
    signals_take(0);
    signals_forward_to(pid);
}

static void restore(void) {
    for (int signal = 1; signal < NSIG; signal++)
        if (sigismember(&caught, signal) == 1) sigaction(signal, &before[signal], NULL);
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

/* True once for each time that it is asked. */
bool signals_want_end(void) { return atomic_exchange(&end_asked, false); }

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
    bool relayed =
        info.si_code == SI_QUEUE && (info.si_pid == getpid() || (stand_in && info.si_pid == stand_in));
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
 * follows a moment later, so that the other processes can act on the same key press first. */
void signals_root_stopped(int signal) {
    root_stop = signal && (stop_asked || (signal != SIGSTOP && has_terminal())) ? signal : 0;
    if (!root_stop) return;
    stop_due_ms = monotonic_ms() + TICK_MS;
    signals_tick_soon();
}

/* From any thread. It never puts off a tick that is due sooner. Ticks repeat until one is seen, since one may
 * land just before waitpid. */
void signals_tick_in(int64_t milliseconds) {
    struct itimerspec due = {0};
    timer_gettime(timer, &due);
    bool armed = due.it_value.tv_sec || due.it_value.tv_nsec;
    if (armed && due.it_value.tv_sec * 1000 + due.it_value.tv_nsec / 1000000 < milliseconds) return;
    if (milliseconds < 0) milliseconds = 0;
    due = (struct itimerspec){{0, 1000000}, {milliseconds / 1000, milliseconds % 1000 * 1000000 + 1}};
    timer_settime(timer, 0, &due, NULL);
}

void signals_tick_soon(void) { signals_tick_in(TICK_MS); }

static void stop_self(int signal) {
    struct sigaction ours;
    bool handled = sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, &ours) == 0;
    raise(signal);
    if (handled) sigaction(signal, &ours, NULL);
}

/* Whether a tick has come since the last call. */
bool signals_ticked(void) {
    if (!ticked) return false;
    timer_settime(timer, 0, &(struct itimerspec){0}, NULL);
    ticked = false;
    if (root_stop && monotonic_ms() < stop_due_ms) {
        signals_tick_soon();
    } else if (root_stop) {
        if (stand_in) kill(stand_in, SIGSTOP);
        else stop_self(root_stop);
        root_stop = 0;
    }
    return true;
}

/* The engine's thread listens while the tree runs, whatever mask it inherited; the command has its
 * own copy by then. Afterwards it must not: a late tick would meet the default action. */
void signals_listen(bool listen) { pthread_sigmask(listen ? SIG_UNBLOCK : SIG_BLOCK, &caught, NULL); }
