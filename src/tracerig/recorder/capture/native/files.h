#pragma once
#include "tasks.h"

typedef enum { DOES_OPEN, DOES_TRUNCATE, DOES_MAKE, DOES_REMOVE, DOES_RENAME } Does;
enum { NONE = -1, OPENAT2 = 437 };
/* Argument positions. With no `folder`, a path is taken from the working directory. */
typedef struct {
    int folder, path;
} Operand;
/* A syscall that names a file. `source` is what a rename moves. */
typedef struct {
    int number;
    Does does;
    Operand target;
    int flags;
    Operand source;
} FileCall;

extern Files files_wanted;
extern const FileCall file_calls[];
extern const size_t file_call_count;
const FileCall *file_call_of(const Task *task);
void file_entered(Task *task, const FileCall *call);
void file_returned(Task *task, const FileCall *call, long result);
