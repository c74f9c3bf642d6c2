#pragma once
#include "sockets.h"

/* A TLS object whose traffic is of interest. */
typedef struct Followed {
    uint64_t object;
    Interest interest;
} Followed;

enum { KEEP_HEAD_BYTES = 4096 };
extern bool model_only;
Interest keep_after_write(Interest before, const void *data, size_t size);
void keep_emit(Task *task, Record record, const void *data, size_t size);
bool keep_is_greedy(const Task *task);
