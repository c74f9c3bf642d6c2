/* Reading and writing a tracee's memory. A descriptor is held only for a process that has made
 * itself undumpable, so a large tree cannot exhaust the tracer's. */
#include "keep.h"
#include "queue.h"
#include "tracee.h"

#include <fcntl.h>
#include <sys/uio.h>

static char chunk[CHUNK_BYTES];

int proc_open(pid_t tid, const char *name, int flags) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", tid, name);
    return open(path, flags | O_CLOEXEC);
}

/* Reads /proc/TID/NAME, or as much as fits before a closing NUL. */
ssize_t proc_read(pid_t tid, const char *name, char *into, size_t size) {
    int fd = proc_open(tid, name, O_RDONLY);
    if (fd < 0) return -1;
    size_t total = 0;
    for (ssize_t got; total < size - 1 && (got = read(fd, into + total, size - 1 - total)) > 0;)
        total += (size_t)got;
    into[total] = '\0';
    close(fd);
    return (ssize_t)total;
}

/* Access is checked when the file is opened, so this one goes on working after the process hides. */
void memory_hold(Task *task) {
    Process *process = task->process;
    if (process->memory >= 0) return;
    if ((process->memory = proc_open(task->tid, "mem", O_RDWR)) >= 0) return;
    inject_reveal(task);
    process->memory = proc_open(task->tid, "mem", O_RDWR);
    if (process->memory < 0 && errno != ENOENT && errno != ESRCH)
        notice(process->pid, false, "memory-not-opened its memory could not be opened: %s", strerror(errno));
}

void memory_drop(Process *process) {
    if (process->memory >= 0) close(process->memory);
    process->memory = -1;
}

static size_t through_file(Task *task, uint64_t address, void *into, const void *from, size_t size) {
    int held = task->process->memory;
    int fd = held >= 0 ? held : proc_open(task->tid, "mem", O_RDWR);
    if (fd < 0) return 0;
    ssize_t done = into ? pread(fd, into, size, (off_t)address) : pwrite(fd, from, size, (off_t)address);
    if (fd != held) close(fd);
    return done < 0 ? 0 : (size_t)done;
}

size_t memory_read(Task *task, uint64_t address, void *into, size_t size) {
    if (task->process->memory < 0) {
        struct iovec local = {into, size}, remote = {(void *)address, size};
        ssize_t got = process_vm_readv(task->tid, &local, 1, &remote, 1, 0);
        if (got >= 0) return (size_t)got;
        if (errno == EFAULT) return 0;
    }
    return through_file(task, address, into, NULL, size);
}

/* A thread that was killed in its stop has no memory left, and never saw the bytes either. */
bool memory_gone(const Task *task) {
    unsigned long message;
    return ptrace(PTRACE_GETEVENTMSG, task->tid, 0, &message) != 0;
}

void memory_failed(Task *task) {
    if (!memory_gone(task))
        notice(task->process->pid, true, "memory-not-read its memory could not be read at a probe");
}

/* A word at a time. Words are aligned, so none reaches into a page that is not to be written. */
static bool by_ptrace(const Task *task, uint64_t address, const char *from, size_t size) {
    for (size_t done = 0; done < size;) {
        size_t skipped = (address + done) % sizeof(long), count = MIN(sizeof(long) - skipped, size - done);
        uint64_t at = address + done - skipped;
        errno = 0;
        long word = ptrace(PTRACE_PEEKTEXT, task->tid, at, 0);
        if (errno) return false;
        memcpy((char *)&word + skipped, from + done, count);
        if (ptrace(PTRACE_POKETEXT, task->tid, at, word)) return false;
        done += count;
    }
    return true;
}

/* Code takes the file, or ptrace on a kernel that was booted with proc_mem.force_override=never. */
bool memory_write(Task *task, uint64_t address, const void *from, size_t size) {
    struct iovec local = {(void *)from, size}, remote = {(void *)address, size};
    if (process_vm_writev(task->tid, &local, 1, &remote, 1, 0) == (ssize_t)size) return true;
    return through_file(task, address, NULL, from, size) == size || by_ptrace(task, address, from, size);
}

uint64_t spans_size(const Span *spans, size_t count) {
    uint64_t total = 0;
    for (size_t index = 0; index < count; index++) total += spans[index].size;
    return total;
}

/* Copies the first `size` bytes of the spans, or as many as can be read. */
size_t memory_gather(Task *task, const Span *spans, size_t count, void *into, size_t size) {
    size_t total = 0;
    for (size_t index = 0; index < count && total < size; index++) {
        size_t wanted = MIN(spans[index].size, size - total);
        size_t got = memory_read(task, spans[index].address, (char *)into + total, wanted);
        total += got;
        if (got < wanted) break;
    }
    return total;
}

/* Emits the first `size` bytes of the spans. Whatever cannot be read is emitted as lost. */
void memory_emit(Task *task, Record record, const Span *spans, size_t count, uint64_t size) {
    size_t filled = 0;
    bool readable = true;
    for (size_t index = 0; index < count && size && readable; index++) {
        for (Span rest = spans[index]; rest.size && size && readable;) {
            size_t wanted = MIN(MIN(rest.size, size), sizeof chunk - filled);
            size_t got = memory_read(task, rest.address, chunk + filled, wanted);
            readable = got == wanted;
            rest = (Span){rest.address + got, rest.size - got};
            size -= got;
            if ((filled += got) < sizeof chunk) continue;
            keep_emit(task, record, chunk, filled);
            filled = 0;
        }
    }
    if (filled) keep_emit(task, record, chunk, filled);
    if (!size || record.kind == RECORD_CIPHERTEXT || memory_gone(task)) return;
    static const char reason[] = "its memory could not be read";
    record.kind = record.kind == RECORD_OUTBOUND ? RECORD_LOST_OUTBOUND : RECORD_LOST_INBOUND;
    record.value = (int64_t)size;
    emit(record, reason, strlen(reason));
}

/* Announces a write with its first bytes, which stand in if the thread dies before it returns. */
void memory_preview(Task *task, Record record, const Span *spans, size_t count) {
    record.kind = RECORD_WRITE_BEGIN;
    record.value = (int64_t)spans_size(spans, count);
    keep_emit(task, record, chunk, memory_gather(task, spans, count, chunk, PREVIEW_BYTES));
}

size_t stopped_read(uint64_t address, char *into, size_t size) {
    return memory_read(stopped, address, into, size);
}

bool stopped_write(uint64_t address, const char *from, size_t size) {
    return memory_write(stopped, address, from, size);
}
