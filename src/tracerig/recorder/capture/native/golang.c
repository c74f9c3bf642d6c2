/* crypto/tls in Go's register ABI: the receiver in rax, a slice in rbx and rcx, the goroutine in r14.
 * Go's runtime walks its stacks, so no call is wrapped: there is a breakpoint on each RET instead. */
#include "engine.h"

/* The start of the runtime's `g`. */
typedef struct { uint64_t low, high; } Stack;

static GoCall *find(Process *process, uint64_t goroutine, uint64_t depth) {
    EACH(GoCall, call, process->go_calls)
        if (call->goroutine == goroutine && call->depth == depth) return call;
    return NULL;
}

static Record call_record(const Task *task, const GoCall *call, RecordKind kind) {
    return (Record){
        .kind = kind, .pid = task->process->pid, .tag = call->tag, .thread = call->goroutine, .object = call->connection};
}

/* Another goroutine may be about to return the connection's last bytes. The last call out closes it. */
static void close_when_idle(Task *task, GoCall closing) {
    EACH(GoCall, call, task->process->go_calls) {
        if (call->connection != closing.connection) continue;
        call->closes = true;
        return;
    }
    emit(call_record(task, &closing, RECORD_CLOSED), NULL, 0);
}

static void on_call(Task *task, const Site *site, const Regs *regs, Stack stack) {
    GoCall call = {.goroutine = regs->r14, .depth = stack.high - regs->rsp, .connection = regs->rax,
                   .on_stack = regs->rbx >= stack.low && regs->rbx < stack.high,
                   .writes = site->kind == SITE_GO_WRITE, .tag = site->tag};
    call.buffer = call.on_stack ? stack.high - regs->rbx : regs->rbx;
    /* A call that ended in a panic never returned. */
    GoCall *stale = find(task->process, call.goroutine, call.depth);
    if (stale) *stale = call;
    else APPEND(task->process->go_calls, call);
    if (call.writes) memory_preview(task, call_record(task, &call, RECORD_WRITE_BEGIN), &(Span){regs->rbx, regs->rcx}, 1);
}

static void on_return(Task *task, const Regs *regs, Stack stack) {
    GoCall *call = find(task->process, regs->r14, stack.high - regs->rsp);
    if (!call) return;
    Span span = {call->on_stack ? stack.high - call->buffer : call->buffer, regs->rax};
    if ((int64_t)span.size > 0)
        memory_emit(task, call_record(task, call, call->writes ? RECORD_OUTBOUND : RECORD_INBOUND), &span, 1, span.size);
    if (call->writes) emit(call_record(task, call, RECORD_WRITE_END), NULL, 0);
    GoCall ended = *call;
    REMOVE(task->process->go_calls, call);
    if (ended.closes) close_when_idle(task, ended);
}

void go_stop(Task *task, const Site *site, const Regs *regs) {
    Stack stack;
    if (site->kind == SITE_GO_CLOSE) close_when_idle(task, (GoCall){.connection = regs->rax, .tag = site->tag});
    else if (!FETCH(task, regs->r14, &stack)) memory_failed(task);
    else if (site->kind == SITE_GO_RETURN) on_return(task, regs, stack);
    else on_call(task, site, regs, stack);
}
