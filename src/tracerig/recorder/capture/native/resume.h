#pragma once
#include "tasks.h"

/* A syscall that fails with EINTR although no handler ran. Its time limit is the argument at `where`, or
 * that option of its socket. `expired` is its result when the limit has passed. */
typedef struct {
    int number;
    enum { LIMIT_NONE, LIMIT_MS, LIMIT_TIMESPEC, LIMIT_SOCKET } limit;
    int where;
    long expired;
} Wait;
extern const Wait waits[];
extern const size_t wait_count;

void resume_woken(Task *task, int signal);
void resume_entered(Task *task);
void resume_returned(Task *task, long result);
int64_t resume_expire(void);
