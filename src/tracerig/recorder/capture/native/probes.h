/* images.c, sites.c, golang.c, hello.c, reports.c and ring.c */
#pragma once
#include "tracee.h"

extern Hooks hooks;
void image_executed(Task *task);
void image_mapped(Task *task, uint64_t address);
void images_forget(void);

void site_stub_stop(Task *task, uint64_t address, uint64_t stack);
bool site_breakpoint(Task *task);
bool site_fault(Task *task);
bool site_copied(Task *task, uint64_t stub, const Return *call, int64_t time_ns, const void *data,
                 size_t size);
void go_stop(Task *task, const Site *site, const Regs *regs);

void hello_find(Task *task, int32_t tag, uint64_t object);
void hello_forget(Process *process, uint64_t object);

typedef struct Reporter {
    int32_t tag;
    RecordKind kind;
} Reporter;
void report_written(Task *task);

void ring_offer(Task *task, const Site *site);
void ring_close(Process *process);
void rings_drain(void);
bool rings_open(void);
