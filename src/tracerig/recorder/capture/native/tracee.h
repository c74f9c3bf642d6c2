/* memory.c and inject.c */
#pragma once
#include "tasks.h"

typedef struct user_regs_struct Regs;
typedef struct {
    uint64_t address, size;
} Span;
int proc_open(pid_t tid, const char *name, int flags);
ssize_t proc_read(pid_t tid, const char *name, char *into, size_t size);
size_t memory_read(Task *task, uint64_t address, void *into, size_t size);
bool memory_write(Task *task, uint64_t address, const void *from, size_t size);
void memory_hold(Task *task);
void memory_drop(Process *process);
bool memory_gone(const Task *task);
void memory_failed(Task *task);
uint64_t spans_size(const Span *spans, size_t count);
size_t memory_gather(Task *task, const Span *spans, size_t count, void *into, size_t size);
void memory_emit(Task *task, Record record, const Span *spans, size_t count, uint64_t size);
void memory_preview(Task *task, Record record, const Span *spans, size_t count);
#define FETCH(task, address, into) (memory_read(task, address, into, sizeof *(into)) == sizeof *(into))

/* Where a task stands, which decides how a syscall can be injected. */
typedef enum { STOP_OTHER, STOP_SECCOMP, STOP_ENTRY, STOP_AFTER_SYSCALL, STOP_EXEC } StopKind;
void inject_allow(StopKind kind);
long inject_syscall(Task *task, Syscall call);
#define INJECT(task, number, ...) inject_syscall(task, (Syscall){number, {__VA_ARGS__}})
void inject_result(Task *task, long result);
uint64_t inject_scratch(Task *task);
void inject_reveal(Task *task);
bool inject_finish(Task *task);
