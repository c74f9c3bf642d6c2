/* Waiting for tracees. Only this thread's children are seen, so the host program keeps its own. */
#include "queue.h"
#include "tasks.h"

#include <sched.h>

enum { WAIT_FLAGS = __WALL | __WNOTHREAD };

typedef struct {
    pid_t tid;
    int status;
} Waited;

/* Statuses that arrived while one task was being waited for, oldest first. */
static LIST(Waited) deferred;

void wait_defer(pid_t tid, int status) { APPEND(deferred, ((Waited){tid, status})); }

static pid_t take_deferred(size_t index, int *status) {
    Waited taken = deferred.items[index];
    memmove(deferred.items + index, deferred.items + index + 1, (--deferred.count - index) * sizeof taken);
    *status = taken.status;
    return taken.tid;
}

/* Cheaper than sleeping and being woken, unless the core goes to other work meanwhile. 0 if none came. */
static pid_t poll_briefly(int *status) {
    enum { TRIES = 50, SLOW_MS = 2, REST_MS = 100 };
    static int64_t rests_until;
    int64_t began = monotonic_ms();
    pid_t tid = 0;
    for (int tries = 0; !tid && tries < TRIES && began >= rests_until; tries++) {
        sched_yield();
        tid = waitpid(-1, status, WAIT_FLAGS | WNOHANG);
        if (monotonic_ms() - began >= SLOW_MS) rests_until = monotonic_ms() + REST_MS;
    }
    return tid;
}

/* As waitpid: -1 with EINTR at a tick, and with ECHILD when the tree is gone. `soon` expects a stop at once.
 */
pid_t wait_next(int *status, bool soon) {
    if (deferred.count) return take_deferred(0, status);
    pid_t tid = soon ? poll_briefly(status) : 0;
    return tid ? tid : waitpid(-1, status, WAIT_FLAGS);
}

/* Waits for any task, not only `tid`: a dead leader is reported only once its threads are reaped. */
bool wait_for(pid_t tid, int *status) {
    for (size_t index = 0; index < deferred.count; index++)
        if (deferred.items[index].tid == tid) return take_deferred(index, status) > 0;
    for (;;) {
        pid_t found = waitpid(-1, status, WAIT_FLAGS);
        if (found == tid) return true;
        if (found < 0 && errno != EINTR) return false;
        if (found < 0) continue;
        wait_defer(found, *status);
        /* A thread that calls exec takes the leader's id, and its own is never reported again. */
        if (*status >> 16 == PTRACE_EVENT_EXEC && !wait_is_ours(tid)) return false;
    }
}

/* Whether a task in the table has died, and the loop has yet to hear of it. */
bool wait_is_dead(pid_t tid) {
    siginfo_t info = {0};
    if (waitid(P_PID, (id_t)tid, &info, WEXITED | WNOHANG | WNOWAIT | WAIT_FLAGS)) return true;
    return info.si_pid && info.si_code != CLD_TRAPPED && info.si_code != CLD_STOPPED;
}

/* Whether `tid` is a tracee whose death has not been collected. */
bool wait_is_ours(pid_t tid) {
    siginfo_t info;
    return waitid(P_PID, (id_t)tid, &info, WEXITED | WNOHANG | WNOWAIT | WAIT_FLAGS) == 0;
}
