/* Stops at probe points. The stubs that cause them are assembled in stubs.py, which lays out the
 * two structs below. */
#include "keep.h"
#include "probes.h"
#include "queue.h"

enum { RED_ZONE = 128, PR_MSG_PEEK = 2 };

/* At the stack pointer when a stub stops: what its syscall needs or clobbers. */
typedef struct {
    uint64_t rdi, rax, rcx, r11;
} Saved;

/* Above that, when a wrapped function has returned. */
typedef struct {
    Saved saved;
    uint8_t red_zone[RED_ZONE];
    Return call; /* its connection is rdi */
    uint64_t rsi, rdx, rcx, r8;
} Frame;

typedef struct Layer {
    uint64_t methods;
    bool is_tls;
} Layer;

static const Site *find(const Process *process, uint64_t address, bool breakpoint) {
    EACH(const Site, site, process->sites)
        if (site->address == address && (site->resume != 0) == breakpoint) return site;
    return NULL;
}

/* Files, pipes and ciphertext pass NSPR's functions too. */
static bool carries_plaintext(Task *task, const Site *site, uint64_t connection) {
    Layer layer;
    if (!site->nspr) return true;
    if (!FETCH(task, connection, &layer.methods)) return false;
    EACH(Layer, known, task->process->layers)
        if (known->methods == layer.methods) return known->is_tls;
    inject_reveal(task);
    layer.is_tls = hooks.is_tls_layer(task->tid, site->tag, layer.methods);
    APPEND(task->process->layers, layer);
    return layer.is_tls;
}

/* How many bytes the call moved. More than it was given means that the probe is wrong. */
static uint64_t byte_count(Task *task, const Site *site, const Frame *frame) {
    int64_t result = site->count == COUNT_SSIZE ? (int64_t)frame->saved.rax : (int32_t)frame->saved.rax;
    if (result <= 0 || (site->flags_in_rcx && frame->rcx & PR_MSG_PEEK)) return 0;
    uint64_t count = (uint64_t)result;
    bool stored = site->count == COUNT_AT_RCX || site->count == COUNT_AT_R8;
    if (stored && !FETCH(task, site->count == COUNT_AT_RCX ? frame->rcx : frame->r8, &count))
        count = UINT64_MAX;
    if (count <= (site->count == COUNT_INT ? (uint32_t)frame->rdx : frame->rdx) && count <= INT64_MAX)
        return count;
    /* A retried write reports what was first asked for, and GnuTLS lets the retry pass no buffer. */
    if (site->count == COUNT_SSIZE && !frame->rsi) return count;
    notice(task->process->pid, true, "wrong-probe a probed function does not behave as its plan says");
    return 0;
}

static bool repeats(const Task *task, const Site *site, const Return *call) {
    const Reported *last = &task->reported;
    return last->kind == site->kind && last->connection == call->connection &&
           last->ticket > call->ticket_before && last->ticket < call->ticket_after;
}

/* Notes that the call's bytes are reported, and gives the record for them. */
static Record report(Task *task, const Site *site, const Return *call) {
    task->reported = (Reported){call->connection, call->ticket_after, site->kind};
    RecordKind kind = site->kind == SITE_WRITE_RETURN ? RECORD_OUTBOUND : RECORD_INBOUND;
    return task_record(task, kind, site->tag, call->connection);
}

static void on_return(Task *task, const Site *site, uint64_t stack) {
    Frame frame;
    if (!FETCH(task, stack, &frame)) {
        memory_failed(task);
        return;
    }
    const Return *call = &frame.call;
    if (!carries_plaintext(task, site, call->connection)) return;
    Span span = {frame.rsi, repeats(task, site, call) ? 0 : byte_count(task, site, &frame)};
    if (span.size) memory_emit(task, report(task, site, call), &span, 1, span.size);
    if (site->kind == SITE_WRITE_RETURN)
        emit(task_record(task, RECORD_WRITE_END, site->tag, call->connection), NULL, 0);
    else ring_offer(task, site);
}

static const Site *find_copying(const Process *process, uint64_t address) {
    EACH(const Site, site, process->sites)
        if (address >= site->copy_start && address < site->copy_end) return site;
    return NULL;
}

/* A read that a stub has left in a ring. False if there is no such stub. */
bool site_copied(Task *task, uint64_t stub, const Return *call, int64_t time_ns, const void *data,
                 size_t size) {
    const Site *site = find_copying(task->process, stub);
    if (!site || !size || repeats(task, site, call)) return site;
    Record record = report(task, site, call);
    record.time_ns = time_ns;
    keep_emit(task, record, data, size);
    return true;
}

/* False if the fault is the program's own. A stub that met one while it copied stops instead. */
bool site_fault(Task *task) {
    siginfo_t info;
    if (ptrace(PTRACE_GETSIGINFO, task->tid, 0, &info) || info.si_code <= 0) return false;
    long address = ptrace(PTRACE_PEEKUSER, task->tid, offsetof(Regs, rip), 0);
    const Site *site = find_copying(task->process, (uint64_t)address);
    return site && ptrace(PTRACE_POKEUSER, task->tid, offsetof(Regs, rip), site->copy_end) == 0;
}

static void on_candidate(Task *task, const Site *site, const Regs *regs) {
    bool returned = site->kind == SITE_CANDIDATE_RETURN;
    Registers values = {regs->rax, regs->rbx, regs->rcx, regs->rdx, regs->rsi,     regs->rdi,
                        regs->rbp, regs->rsp, regs->r8,  regs->r9,  regs->r10,     regs->r11,
                        regs->r12, regs->r13, regs->r14, regs->r15, site->function};
    if (returned) values.rsp += sizeof(Frame) - offsetof(Frame, call);
    if (hooks.candidate(task->process->pid, task->tid, task->process->image, site->tag, returned, &values))
        ptrace(PTRACE_POKEUSER, task->tid, offsetof(Regs, rip), site->wrapped);
}

/* `regs` are as they were at the probed instruction. */
static void on_entry(Task *task, const Site *site, const Regs *regs) {
    if (site->kind == SITE_CANDIDATE || site->kind == SITE_CANDIDATE_RETURN) {
        on_candidate(task, site, regs);
    } else if (site->kind == SITE_CLOSE) {
        hello_forget(task->process, regs->rdi);
        keep_emit(task, task_record(task, RECORD_CLOSED, site->tag, regs->rdi), NULL, 0);
    } else if (site->kind == SITE_WRITE_ENTRY) {
        Span span = {regs->rsi, site->count == COUNT_INT ? (uint32_t)regs->rdx : regs->rdx};
        if (!carries_plaintext(task, site, regs->rdi)) return;
        if (!site->nspr) hello_find(task, site->tag, regs->rdi);
        memory_preview(task, task_record(task, RECORD_WRITE_BEGIN, site->tag, regs->rdi), &span, 1);
    } else if (site->kind != SITE_DETOUR) {
        go_stop(task, site, regs);
    }
}

void site_stub_stop(Task *task, uint64_t address, uint64_t stack) {
    const Site *site = find(task->process, address, false);
    if (!site) return;
    if (site->kind == SITE_READ_RETURN || site->kind == SITE_WRITE_RETURN) {
        on_return(task, site, stack);
        return;
    }
    Regs regs;
    Saved saved;
    if (ptrace(PTRACE_GETREGS, task->tid, 0, &regs) || !FETCH(task, stack, &saved)) return;
    regs.rdi = saved.rdi, regs.rax = saved.rax, regs.rcx = saved.rcx, regs.r11 = saved.r11;
    regs.rsp += sizeof saved + RED_ZONE;
    on_entry(task, site, &regs);
}

/* False if the SIGTRAP is the program's own. A breakpoint is never lifted to step over it, since
 * other threads would run through the gap: the thread goes on in a copy of the instruction. */
bool site_breakpoint(Task *task) {
    Regs regs;
    siginfo_t info;
    if (ptrace(PTRACE_GETSIGINFO, task->tid, 0, &info) || info.si_code != SI_KERNEL) return false;
    const Site *site =
        ptrace(PTRACE_GETREGS, task->tid, 0, &regs) ? NULL : find(task->process, regs.rip, true);
    if (!site) return false;
    ptrace(PTRACE_POKEUSER, task->tid, offsetof(Regs, rip), site->resume);
    on_entry(task, site, &regs);
    return true;
}

void stopped_add_site(const Site *site) {
    /* A library may be loaded where an unloaded one was. */
    Site *stale = (Site *)find(stopped->process, site->address, site->resume != 0);
    if (stale) *stale = *site;
    else APPEND(stopped->process->sites, *site);
}

/* One byte is written, so no thread can see half a change. The site stays known, because a thread
 * may already have stopped there. */
void stopped_retire(int32_t tag) {
    EACH(Site, site, stopped->process->sites) {
        if (site->tag != tag || site->kind != SITE_CANDIDATE) continue;
        memory_write(stopped, site->retire_address, &site->retire_byte, 1);
        site->kind = SITE_DETOUR;
    }
}

void stopped_emit(RecordKind kind, int32_t tag, uint64_t object, const char *data, size_t size) {
    Record record = task_record(stopped, kind, tag, object);
    size_t done = 0;
    do keep_emit(stopped, record, data + done, MIN(size - done, (size_t)CHUNK_BYTES));
    while ((done += CHUNK_BYTES) < size);
}
