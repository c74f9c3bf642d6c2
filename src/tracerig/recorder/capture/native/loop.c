/* The loop: wait for a stop, hand it to the file that knows it, resume the thread. */
#include "probes.h"
#include "queue.h"
#include "signals.h"
#include "sockets.h"
#include "traps.h"

#include <linux/audit.h>
#include <stdatomic.h>

/* How long descendants may outlive the root. They cannot be set free: the filter needs its tracer. */
enum { GRACE_MS = 1000 };

Hooks hooks;
Task *stopped;

static pid_t root;
static int64_t deadline_ms; /* 0 while the root lives */
static atomic_bool aborted;
static bool killing;

static void on_syscall(Task *task) {
    struct __ptrace_syscall_info info;
    if (ptrace(PTRACE_GET_SYSCALL_INFO, task->tid, sizeof info, &info) <= 0) return;
    if (info.op == PTRACE_SYSCALL_INFO_EXIT) {
        inject_allow(STOP_AFTER_SYSCALL);
        if (task->awaits_exit) syscall_returned(task, info.exit.rval);
        task->awaits_exit = false;
        return;
    }
    bool trapped = info.op == PTRACE_SYSCALL_INFO_SECCOMP;
    task->call.number = (long)info.entry.nr; /* both kinds of stop begin alike */
    memcpy(task->call.args, info.entry.args, sizeof task->call.args);
    if (info.arch != AUDIT_ARCH_X86_64) {
        if (trapped) syscall_foreign(task);
        return;
    }
    inject_allow(trapped ? STOP_SECCOMP : STOP_ENTRY);
    if (!trapped) syscall_stepped(task);
    else if (task->call.number == SYS_getpid)
        site_stub_stop(task, info.instruction_pointer, info.stack_pointer);
    else syscall_entered(task);
}

static void on_exec(Task *task) {
    unsigned long former = 0;
    ptrace(PTRACE_GETEVENTMSG, task->tid, 0, &former);
    Task *caller = task_find((pid_t)former);
    if (caller && caller != task) task_remove(caller);
    socket_call_ended(task);
    *task = (Task){.tid = task->tid, .process = task->process, .started = true, .next = task->next};
    inject_allow(STOP_EXEC);
    image_executed(task);
}

static void on_new_task(Task *parent) {
    unsigned long tid;
    if (ptrace(PTRACE_GETEVENTMSG, parent->tid, 0, &tid)) return;
    Task *child = task_find((pid_t)tid);
    if (!child) child = task_adopt((pid_t)tid, parent->process);
    /* No filter can be added at this stop, so the parent makes another at its next syscall. */
    bool forked = !child || child->process != parent->process;
    if (forked && sockets_shared(parent->process) && !parent->steps) parent->steps = 1;
}

static void on_first_stop(Task *task, bool in_group_stop) {
    task->started = true;
    if (task->tid != task->process->pid) return;
    if (!in_group_stop) inject_allow(STOP_AFTER_SYSCALL);
    if (task->process->hidden) memory_hold(task);
    if (sockets_shared(task->process)) traps_update(task);
}

static bool caused_by_probe(Task *task, int signal) {
    if (signal == SIGTRAP) return site_breakpoint(task);
    return (signal == SIGSEGV || signal == SIGBUS) && site_fault(task);
}

static void on_stop(Task *task, int status) {
    int event = status >> 16, signal = WSTOPSIG(status);
    long deliver = 0;
    stopped = task;
    inject_allow(STOP_OTHER);
    if (event == PTRACE_EVENT_SECCOMP || signal == (SIGTRAP | 0x80)) {
        on_syscall(task);
    } else if (event == PTRACE_EVENT_EXEC) {
        on_exec(task);
    } else if (event == PTRACE_EVENT_STOP) {
        bool in_group_stop = signal != SIGTRAP;
        if (!task->started) on_first_stop(task, in_group_stop);
        if (task->process->pid == root) signals_root_stopped(in_group_stop ? signal : 0);
        if (in_group_stop) {
            ptrace(PTRACE_LISTEN, task->tid, 0, 0);
            return;
        }
    } else if (event) {
        on_new_task(task);
    } else if (!caused_by_probe(task, signal)) {
        deliver = signals_deliver(task, signal);
    }
    if (inject_finish(task))
        ptrace(task->awaits_exit || task->steps ? PTRACE_SYSCALL : PTRACE_CONT, task->tid, 0, deliver);
}

static void on_death(Task *task, int status) {
    /* The kernel reports a leader after all its threads. */
    if (task->tid == task->process->pid) {
        socket_call_ended(task);
        process_exited(task->process, status);
    }
    if (task->tid == root) {
        signals_forward_to(root = 0);
        deadline_ms = monotonic_ms() + GRACE_MS;
        signals_tick_soon();
    }
    task_remove(task);
}

static void kill_survivor(Task *task, void *context) {
    (void)context;
    if (task->tid != task->process->pid) return;
    notice(task->tid, false, "survivor-killed it outlived the command and was killed");
    kill(task->tid, SIGKILL);
}

static void on_tick(void) {
    if (rings_open()) signals_tick_soon();
    if (killing || !(aborted || deadline_ms)) return;
    killing = aborted || signals_want_end() || monotonic_ms() >= deadline_ms;
    if (killing) tasks_each(kill_survivor, NULL);
    else signals_tick_soon();
}

Launch engine_launch(char **argv, char **envp, const Hooks *given) {
    hooks = *given;
    deadline_ms = 0;
    aborted = killing = false;
    queue_open();
    signals_take();
    Launch result = launch(argv, envp);
    if (result.stage == LAUNCH_OK) stopped = task_root(root = result.pid);
    else signals_forward_to(0);
    return result;
}

void engine_run(void) {
    signals_listen(true);
    for (;;) {
        int status;
        pid_t tid = wait_next(&status);
        if (tid < 0 && errno != EINTR) break;
        rings_drain();
        Task *task = tid > 0 ? task_find(tid) : NULL;
        if (tid > 0 && !WIFSTOPPED(status)) {
            if (task) on_death(task, status);
        } else if (tid > 0 && killing) {
            kill(tid, SIGKILL);
        } else if (tid > 0) {
            if (task || (task = task_adopt(tid, NULL))) on_stop(task, status);
            else ptrace(PTRACE_CONT, tid, 0, 0);
        }
        if (signals_ticked() || (aborted && !killing)) on_tick();
    }
    signals_listen(false);
    tasks_clear();
    images_forget();
    queue_finish();
}

void engine_abort(void) {
    aborted = true;
    queue_discard();
    signals_tick_soon();
}

/* Whatever goes wrong with a process that has just been killed is no news. */
void stopped_notice(bool degrades, const char *text) {
    if (!memory_gone(stopped)) notice(stopped->process->pid, degrades, "%s", text);
}
