/* What outlives the command. It cannot be set free, because a trapped syscall fails without its tracer. */
#include "queue.h"
#include "signals.h"

#include <stdatomic.h>

enum { GRACE_MS = 1000, CLEAN_UP_MS = 2000 };

static enum { COMMAND_RUNS, SERVING, ASKED, KILLING } phase;
static int64_t deadline_ms;
static bool serves_on;
static atomic_bool aborted;

void ending_reset(bool leave_running) {
    phase = COMMAND_RUNS;
    serves_on = leave_running;
    aborted = false;
}

void ending_begin(void) {
    if (phase != COMMAND_RUNS) return;
    phase = SERVING;
    deadline_ms = serves_on ? INT64_MAX : monotonic_ms() + GRACE_MS;
    signals_tick_soon();
}

bool ending_kills(void) { return phase == KILLING || aborted; }

static void signal_survivor(Task *task, void *context) {
    (void)context;
    if (task->tid != task->process->pid) return;
    notice(task->tid, false, "survivor-killed it outlived the command and was %s",
           phase == KILLING ? "killed" : "sent SIGTERM. To let it run on, use --leave-running");
    kill(task->tid, phase == KILLING ? SIGKILL : SIGTERM);
    kill(task->tid, SIGCONT);
}

/* Returns the milliseconds until it next has something to do. */
int64_t ending_tick(void) {
    if (phase == KILLING || (phase == COMMAND_RUNS && !aborted)) return INT64_MAX;
    if (aborted || signals_want_end() || monotonic_ms() >= deadline_ms) {
        phase = aborted || phase == ASKED ? KILLING : ASKED;
        deadline_ms = monotonic_ms() + CLEAN_UP_MS;
        tasks_each(signal_survivor, NULL);
    }
    return deadline_ms == INT64_MAX ? INT64_MAX : deadline_ms - monotonic_ms();
}

void engine_abort(void) {
    aborted = true;
    queue_discard();
    signals_tick_in(0);
}
