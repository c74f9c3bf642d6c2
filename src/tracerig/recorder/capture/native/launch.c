/* Starting the command as a tracee under the base filter. */
#include "signals.h"
#include "traps.h"

#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/socket.h>

/* A trapped call fails without a tracer, so the tree must die with this one: EXITKILL. */
static const long options = PTRACE_O_EXITKILL | PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACESECCOMP |
                            PTRACE_O_TRACEEXEC | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK |
                            PTRACE_O_TRACEVFORK;

static _Noreturn void give_up(int channel, LaunchStage stage) {
    Launch failure = {.stage = stage, .error = errno};
    _exit(write(channel, &failure, sizeof failure) == sizeof failure ? 0 : 1);
}

/* A child of a threaded process: only async-signal-safe calls from here on. */
static _Noreturn void child(int channel, Filter *filter, const sigset_t *mask, char **argv, char **envp) {
    char seized;
    if (read(channel, &seized, 1) != 1) _exit(1);
    struct sock_fprog program = {filter->length, filter->code};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program))
        give_up(channel, LAUNCH_SECCOMP);
    if (!argv) give_up(channel, LAUNCH_OK);
    signals_in_child();
    sigprocmask(SIG_SETMASK, mask, NULL);
    environ = envp;
    execvp(argv[0], argv);
    give_up(channel, LAUNCH_EXEC);
}

/* Runs the child up to its exec, whose stop is left for the loop, or to its death. */
static Launch await_exec(pid_t pid, int channel) {
    Launch result = {.pid = pid};
    for (int status;;) {
        if (waitpid(pid, &status, __WALL) < 0) {
            if (errno == EINTR) continue;
            return (Launch){.stage = LAUNCH_SYSTEM, .error = errno};
        }
        if (!WIFSTOPPED(status) && recv(channel, &result, sizeof result, MSG_DONTWAIT) == sizeof result)
            return result;
        if (!WIFSTOPPED(status) || status >> 16 == PTRACE_EVENT_EXEC) {
            wait_defer(pid, status);
            return result;
        }
        SyscallInfo info;
        if (ptrace(GET_SYSCALL_INFO, pid, sizeof info, &info) < 0 && errno == EIO) {
            kill(pid, SIGKILL);
            waitpid(pid, NULL, __WALL);
            return (Launch){.stage = LAUNCH_PTRACE, .error = EIO};
        }
        ptrace(PTRACE_CONT, pid, 0, status >> 16 ? 0L : (long)WSTOPSIG(status));
    }
}

/* With no `argv`, the child goes through every step but the exec. */
Launch launch(char **argv, char **envp) {
    Filter filter;
    filter_base(&filter);
    int channel[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel)) return (Launch){LAUNCH_SYSTEM, errno, 0};

    sigset_t all, mask;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    pid_t pid = fork();
    if (pid == 0) {
        close(channel[0]);
        child(channel[1], &filter, &mask, argv, envp);
    }
    Launch result = {LAUNCH_SYSTEM, errno, 0};
    if (pid > 0 && argv) signals_forward_to(pid);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    close(channel[1]);

    if (pid > 0 && ptrace(PTRACE_SEIZE, pid, 0, options) == 0) {
        send(channel[0], "", 1, MSG_NOSIGNAL);
        result = await_exec(pid, channel[0]);
    } else if (pid > 0) {
        result = (Launch){LAUNCH_PTRACE, errno, 0};
        kill(pid, SIGKILL);
        waitpid(pid, NULL, __WALL);
    }
    close(channel[0]);
    return result;
}

Launch engine_check(void) { return launch(NULL, NULL); }
