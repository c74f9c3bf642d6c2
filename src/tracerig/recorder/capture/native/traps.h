/* filter.c and traps.c */
#pragma once
#include "sockets.h"
#include <linux/filter.h>

/* Descriptors first..last are trapped by a filter. */
typedef struct Trap {
    unsigned first, last;
    Depth depth;
} Trap;

enum { FILTER_MAX = 600, I386_SOCKETCALL = 102, I386_CONNECT = 362, SOCKET_TYPE_MASK = 0xf };
typedef struct {
    struct sock_filter code[FILTER_MAX];
    unsigned short length;
} Filter;
/* Where new sockets are moved; set by filter_base. With `model_only`, a part of that is quiet. */
extern Trap reserved, quiet;
void filter_base(Filter *filter);
void filter_trap(Filter *filter, Trap trap);

int trap_move(Task *task, int fd, const Socket *socket);
void traps_make_room(Task *task);
void traps_update(Task *task);
