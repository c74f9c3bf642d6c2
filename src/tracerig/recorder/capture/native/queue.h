#pragma once
#include "base.h"

enum { CHUNK_BYTES = 256 * 1024, PREVIEW_BYTES = 64 * 1024 };
void queue_open(void);
void queue_finish(void);
void queue_discard(void);
bool queue_is_behind(void);
uint64_t queue_mark(void);
bool queue_has_reached(uint64_t mark);
void emit(Record record, const void *data, size_t size);
void notice(pid_t pid, bool degrades, const char *format, ...) __attribute__((format(printf, 3, 4)));
int64_t monotonic_ms(void);
