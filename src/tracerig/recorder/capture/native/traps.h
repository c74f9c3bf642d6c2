/* filter.c and traps.c */
#pragma once
#include "tasks.h"
#include <linux/filter.h>

/* Descriptors first..last are trapped by a filter: everything but reads, or everything. */
typedef struct Trap {
    unsigned first, last;
    bool reads;
} Trap;

enum { FILTER_MAX = 400, I386_SOCKETCALL = 102, I386_CONNECT = 362, SOCKET_TYPE_MASK = 0xf };
typedef struct {
    struct sock_filter code[FILTER_MAX];
    unsigned short length;
} Filter;
extern Trap reserved; /* where new sockets are moved; set by filter_base */
void filter_base(Filter *filter);
void filter_trap(Filter *filter, Trap trap);

int trap_move(Task *task, int fd);
void traps_make_room(Task *task);
void traps_update(Task *task);
