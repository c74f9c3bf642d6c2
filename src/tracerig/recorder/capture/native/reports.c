/* Plaintext that code inside the child reports by itself, as a JVM's rewritten classes do. It writes a header
 * and the bytes to the descriptor STUB_MAGIC, which the filter traps, and the engine plays the kernel's part.
 */
#include "keep.h"
#include "probes.h"

#include <arpa/inet.h>

static struct {
    uint32_t tag, connection; /* big-endian */
    uint8_t data[REPORT_BYTES];
} report;

void stopped_expect_reports(int32_t tag, RecordKind kind) {
    APPEND(stopped->process->reporters, ((Reporter){tag, kind}));
}

void report_written(Task *task) {
    size_t total = task->call.args[2], size = total - sizeof report.tag - sizeof report.connection;
    if (size > sizeof report.data || memory_read(task, task->call.args[1], &report, total) != total) return;
    EACH(const Reporter, reporter, task->process->reporters) {
        if (reporter->tag != (int32_t)ntohl(report.tag)) continue;
        Record record = task_record(task, reporter->kind, reporter->tag, ntohl(report.connection));
        Head head = {.size = MIN(size, sizeof head.bytes)};
        memcpy(head.bytes, report.data, head.size);
        if (reporter->kind != RECORD_HELLO) keep_emit(task, record, report.data, size);
        else if (size >= RANDOM_AT + RANDOM_BYTES && begins_client_hello(&head))
            keep_emit(task, record, report.data + RANDOM_AT, RANDOM_BYTES);
        ptrace(PTRACE_POKEUSER, task->tid, offsetof(Regs, orig_rax), -1L);
        ptrace(PTRACE_POKEUSER, task->tid, offsetof(Regs, rax), total);
        return;
    }
}
