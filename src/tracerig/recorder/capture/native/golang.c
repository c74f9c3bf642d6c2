/* crypto/tls in Go's register ABI: the receiver in rax, a slice in rbx and rcx, the goroutine in r14.
 * Go's runtime walks its stacks, so no call is wrapped: there is a breakpoint on each RET instead.
 * Read notes its arguments in a table in the child, and stops at its entry only if its slot is taken. */
#include "engine.h"

/* The start of the runtime's `g`. */
typedef struct {
    uint64_t low, high;
} Stack;

/* A slot of that table, as stubs.py fills it: the goroutine claims it, and the connection comes last. */
typedef struct {
    uint64_t goroutine, rsp;
    Stack stack;
    uint64_t buffer, connection, unused[2];
} Entry;

static GoCall *find(Process *process, uint64_t goroutine, uint64_t depth) {
    EACH(GoCall, call, process->go_calls)
        if (call->goroutine == goroutine && call->depth == depth) return call;
    return NULL;
}

static GoCall *remember(Process *process, const Entry *entry, bool writes) {
    GoCall call = {.goroutine = entry->goroutine,
                   .depth = entry->stack.high - entry->rsp,
                   .writes = writes,
                   .connection = entry->connection,
                   .on_stack = entry->buffer >= entry->stack.low && entry->buffer < entry->stack.high};
    call.buffer = call.on_stack ? entry->stack.high - entry->buffer : entry->buffer;
    /* A call that ended in a panic never returned. */
    GoCall *stale = find(process, call.goroutine, call.depth);
    if (stale) REMOVE(process->go_calls, stale);
    APPEND(process->go_calls, call);
    return &process->go_calls.items[process->go_calls.count - 1];
}

static Record call_record(const Task *task, const Site *site, const GoCall *call, RecordKind kind) {
    return (Record){.kind = kind,
                    .pid = task->process->pid,
                    .tag = site->tag,
                    .thread = call->goroutine,
                    .object = call->connection};
}

static void on_call(Task *task, const Site *site, const Regs *regs, Stack stack) {
    Entry entry = {.goroutine = regs->r14,
                   .rsp = regs->rsp,
                   .stack = stack,
                   .buffer = regs->rbx,
                   .connection = regs->rax};
    GoCall *call = remember(task->process, &entry, site->kind == SITE_GO_WRITE);
    if (call->writes)
        memory_preview(task, call_record(task, site, call, RECORD_WRITE_BEGIN), &(Span){regs->rbx, regs->rcx},
                       1);
}

/* Another goroutine may be about to return the connection's last bytes. The last call out closes it. */
static void close_when_idle(Task *task, const Site *site, uint64_t connection) {
    EACH(GoCall, call, task->process->go_calls) {
        if (call->connection != connection) continue;
        call->closes = true;
        return;
    }
    emit(call_record(task, site, &(GoCall){.connection = connection}, RECORD_CLOSED), NULL, 0);
}

static void on_close(Task *task, const Site *site, uint64_t connection) {
    static Entry table[SLOTS];
    if (FETCH(task, site->table, &table))
        for (const Entry *entry = table; entry < table + SLOTS; entry++)
            if (entry->connection == connection) remember(task->process, entry, false);
    close_when_idle(task, site, connection);
}

/* The returning call, whether it stopped at its entry or used the table. Its slot is given back. */
static GoCall *returning(Task *task, const Site *site, uint64_t goroutine, uint64_t depth) {
    GoCall *call = find(task->process, goroutine, depth);
    uint64_t slot = site->table + sizeof(Entry) * slot_index(goroutine);
    Entry entry;
    if (!site->table || !FETCH(task, slot, &entry)) return call;
    if (entry.goroutine != goroutine || entry.stack.high - entry.rsp != depth) return call;
    /* The claim goes last: another goroutine may take the slot the moment that it is gone. */
    uint64_t zero = 0;
    memory_write(task, slot + offsetof(Entry, connection), &zero, sizeof zero);
    memory_write(task, slot, &zero, sizeof zero);
    return call ? call : remember(task->process, &entry, false);
}

static void on_return(Task *task, const Site *site, const Regs *regs, Stack stack) {
    GoCall *found = returning(task, site, regs->r14, stack.high - regs->rsp);
    if (!found) return;
    GoCall call = *found;
    REMOVE(task->process->go_calls, found);
    Span span = {call.on_stack ? stack.high - call.buffer : call.buffer, regs->rax};
    Record record = call_record(task, site, &call, call.writes ? RECORD_OUTBOUND : RECORD_INBOUND);
    if ((int64_t)span.size > 0) memory_emit(task, record, &span, 1, span.size);
    if (call.writes) emit(call_record(task, site, &call, RECORD_WRITE_END), NULL, 0);
    if (call.closes) close_when_idle(task, site, call.connection);
}

void go_stop(Task *task, const Site *site, const Regs *regs) {
    Stack stack;
    if (site->kind == SITE_GO_CLOSE) on_close(task, site, regs->rax);
    else if (!FETCH(task, regs->r14, &stack)) memory_failed(task);
    else if (site->kind == SITE_GO_RETURN) on_return(task, site, regs, stack);
    else on_call(task, site, regs, stack);
}
