/* The loop: wait for a stop, hand it to the file that knows it, resume the thread. */
#include "files.h"
#include "keep.h"
#include "probes.h"
#include "queue.h"
#include "resume.h"
#include "signals.h"
#include "sockets.h"
#include "traps.h"

#include <linux/audit.h>

Hooks hooks;
Task *stopped;

static pid_t root;

static void on_syscall(Task *task) {
    SyscallInfo info;
    if (ptrace(GET_SYSCALL_INFO, task->tid, sizeof info, &info) <= 0) return;
    if (info.op == AT_EXIT) {
        resume_returned(task, info.exit.rval);
        inject_allow(STOP_AFTER_SYSCALL);
        if (task->awaits_exit) syscall_returned(task, info.exit.rval);
        task->awaits_exit = false;
        return;
    }
    bool trapped = info.op == AT_SECCOMP;
    task->call.number = (long)info.entry.nr; /* both kinds of stop begin alike */
    memcpy(task->call.args, info.entry.args, sizeof task->call.args);
    if (info.arch != AUDIT_ARCH_X86_64) {
        if (trapped) syscall_foreign(task);
        return;
    }
    inject_allow(trapped ? STOP_SECCOMP : STOP_ENTRY);
    resume_entered(task);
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

static void proceed(Task *task, long signal) {
    bool watched = task->awaits_exit || task->steps || task->resume.phase != RESUME_NONE;
    ptrace(watched ? PTRACE_SYSCALL : PTRACE_CONT, task->tid, 0, signal);
}

static void unpark(Task *task, void *context) {
    (void)context;
    if (!task->parked_until || !queue_has_reached(task->parked_until)) return;
    task->parked_until = task->queued = 0;
    proceed(task, 0);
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
        resume_woken(task, in_group_stop ? SIGSTOP : 0);
        if (in_group_stop) {
            ptrace(PTRACE_LISTEN, task->tid, 0, 0);
            return;
        }
    } else if (event) {
        on_new_task(task);
    } else if (!caused_by_probe(task, signal)) {
        deliver = signals_deliver(task, signal);
        resume_woken(task, (int)deliver);
    }
    if (!inject_finish(task)) return;
    if (deliver || !keep_is_greedy(task)) {
        proceed(task, deliver);
    } else {
        task->parked_until = queue_mark();
        unpark(task, NULL);
    }
}

static void on_death(Task *task, int status) {
    /* The kernel reports a leader after all its threads. */
    if (task->tid == task->process->pid) {
        socket_call_ended(task);
        process_exited(task->process, status);
    }
    if (task->tid == root) {
        signals_forward_to(root = 0);
        ending_begin();
    }
    task_remove(task);
}

static void on_tick(void) {
    if (rings_open()) signals_tick_soon();
    tasks_each(unpark, NULL);
    int64_t resuming = resume_expire(), ending = ending_tick();
    if (MIN(resuming, ending) != INT64_MAX) signals_tick_in(MIN(resuming, ending));
}

Launch engine_launch(char **argv, char **envp, const Hooks *given, const Settings *settings) {
    hooks = *given;
    model_only = settings->model_only;
    files_wanted = settings->files;
    ending_reset(settings->stand_in);
    queue_open();
    signals_take(settings->stand_in);
    Launch result = launch(argv, envp);
    if (result.stage == LAUNCH_OK) stopped = task_root(root = result.pid);
    else signals_forward_to(0);
    return result;
}

void engine_run(void) {
    signals_listen(true);
    for (bool scanning = false;;) {
        int status;
        pid_t tid = wait_next(&status, scanning);
        if (tid < 0 && errno != EINTR) break;
        rings_drain();
        Task *task = tid > 0 ? task_find(tid) : NULL;
        scanning = files_wanted == FILES_ALL && task && file_call_of(task);
        if (tid > 0 && !WIFSTOPPED(status)) {
            if (task) on_death(task, status);
        } else if (tid > 0 && ending_kills()) {
            kill(tid, SIGKILL);
        } else if (tid > 0) {
            if (task || (task = task_adopt(tid, NULL))) on_stop(task, status);
            else ptrace(PTRACE_CONT, tid, 0, 0);
        }
        if (signals_ticked()) on_tick();
    }
    signals_listen(false);
    tasks_clear();
    images_forget();
    sockets_forget();
    queue_finish();
}

/* Whatever goes wrong with a process that has just been killed is no news. */
void stopped_notice(bool degrades, const char *text) {
    if (!memory_gone(stopped)) notice(stopped->process->pid, degrades, "%s", text);
}
