/* crypto/tls in Go's register ABI: the receiver in rax, a slice in rbx and rcx, the goroutine in r14.
 * Go's runtime walks its stacks, so no call is wrapped: each RET is patched instead. Read notes its
 * arguments in a table in the child, and reports its own bytes. It stops if it fails or has no slot. */
#include "probes.h"
#include "queue.h"

/* The start of the runtime's `g`. */
typedef struct {
    uint64_t low, high;
} Stack;

/* A slot of that table, as stubs.py fills it. A goroutine claims it by writing itself there. */
typedef struct {
    uint64_t goroutine, rsp;
    Stack stack;
    uint64_t buffer, connection, unused[2];
} Entry;

/* A Read or Write of a *tls.Conn in flight. A goroutine's stack can move, so positions in it are
 * kept as distances from its top. */
typedef struct GoCall {
    uint64_t goroutine, depth, connection, buffer;
    bool on_stack, writes, closes;
} GoCall;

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
    Record record = task_record(task, kind, site->tag, call->connection);
    record.thread = call->goroutine;
    return record;
}

/* Gives back the goroutine's slot, if its call at that depth has it. */
static bool release(Task *task, const Site *site, uint64_t goroutine, uint64_t depth, Entry *entry) {
    uint64_t slot = site->table + sizeof(Entry) * slot_index(goroutine);
    if (!FETCH(task, slot, entry) || entry->goroutine != goroutine || entry->stack.high - entry->rsp != depth)
        return false;
    uint64_t nobody = 0;
    memory_write(task, slot, &nobody, sizeof nobody);
    return true;
}

static void on_call(Task *task, const Site *site, const Regs *regs, Stack stack) {
    /* One left by a call that ended in a panic would pass for this call's. */
    release(task, site, regs->r14, stack.high - regs->rsp, &(Entry){0});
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

/* Another goroutine may be in the middle of a write. The last call out closes the connection. */
static void close_when_idle(Task *task, const Site *site, uint64_t connection) {
    EACH(GoCall, call, task->process->go_calls) {
        if (call->connection != connection) continue;
        call->closes = true;
        return;
    }
    emit(call_record(task, site, &(GoCall){.connection = connection}, RECORD_CLOSED), NULL, 0);
}

/* The returning call, whether it stopped at its entry or used the table. Its slot is given back. */
static GoCall *returning(Task *task, const Site *site, uint64_t goroutine, uint64_t depth) {
    GoCall *call = find(task->process, goroutine, depth);
    Entry entry;
    bool noted = release(task, site, goroutine, depth, &entry);
    return noted && !call ? remember(task->process, &entry, false) : call;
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
    else if (regs->rbx) emit(call_record(task, site, &call, RECORD_READ_FAILED), NULL, 0);
    if (call.closes) close_when_idle(task, site, call.connection);
}

void go_stop(Task *task, const Site *site, const Regs *regs) {
    Stack stack;
    if (site->kind == SITE_GO_CLOSE) close_when_idle(task, site, regs->rax);
    else if (!FETCH(task, regs->r14, &stack)) memory_failed(task);
    else if (site->kind == SITE_GO_RETURN) on_return(task, site, regs, stack);
    else on_call(task, site, regs, stack);
}
