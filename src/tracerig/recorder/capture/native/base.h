/* What every file uses. All of the engine runs on one thread unless it says otherwise. */
#pragma once
#define _GNU_SOURCE

#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kernel.h"

#pragma GCC visibility push(default)
#include "api.h"
#pragma GCC visibility pop

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define MIN(a, b) ((a) < (b) ? (a) : (b))

/* A growing array. Appending may move the items; removing one moves the last into its place. */
#define LIST(type)                                                                                           \
    struct {                                                                                                 \
        type *items;                                                                                         \
        size_t count;                                                                                        \
    }
#define APPEND(list, item)                                                                                   \
    ((list).items = resize((list).items, ((list).count + 1) * sizeof *(list).items),                         \
     (list).items[(list).count++] = (item))
#define REMOVE(list, pointer) (*(pointer) = (list).items[--(list).count])
#define CLEAR(list) (free((list).items), (list).items = NULL, (list).count = 0)
#define EACH(type, name, list)                                                                               \
    for (type *name = (list).items; name && name < (list).items + (list).count; name++)

/* Out of memory ends the tracer, and the kernel then ends the tree. */
static inline void *resize(void *block, size_t size) {
    if (!(block = realloc(block, size))) abort();
    return block;
}

enum { PAGE_BYTES = 4096, SYSCALL_LENGTH = 2 };

/* A syscall's result that only means that it will be made again. The kernel's own codes begin at 512. */
static inline bool is_interruption(long result) { return result == -EINTR || result <= -512; }

static inline uint32_t slot_index(uint64_t address) { return (uint32_t)(address * SLOT_HASH) >> 24; }
