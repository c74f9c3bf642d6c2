/* The engine's own types and functions, by file. All of it runs on one thread unless it says otherwise. */
#pragma once
#define _GNU_SOURCE

#include <errno.h>
#include <linux/filter.h>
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

enum { PAGE_BYTES = 4096 };

static inline uint32_t slot_index(uint64_t address) { return (uint32_t)(address * SLOT_HASH) >> 24; }

typedef struct user_regs_struct Regs;

typedef enum { KIND_TCP, KIND_UNIX, KIND_UDP } SocketKind;
/* The last two are not for TCP, and are never reported. */
typedef enum { SOCKET_UNKNOWN, SOCKET_PLAIN, SOCKET_TLS, SOCKET_QUIC, SOCKET_IGNORED } SocketState;

/* A socket that the tree has made, however many descriptors and processes share it. */
typedef struct {
    uint64_t number; /* never reused */
    SocketKind kind;
    SocketState state;
    int port; /* TCP only */
    int descriptors;
    int calls; /* in flight; the socket is freed when these and its descriptors are gone */
    int tls_writes;
    bool wants_reads; /* its reads must be trapped although it has not shown what it carries */
    bool speaks_http; /* so bytes that look like a handshake are a body */
    bool audited;     /* or its counts do not start at zero */
    uint64_t sent, received;
} Socket;

typedef struct {
    int fd;
    Socket *socket;
} Descriptor;

/* Descriptors first..last are trapped by a filter: everything but reads, or everything. */
typedef struct {
    unsigned first, last;
    bool reads;
} Trap;

typedef struct {
    uint64_t methods;
    bool is_tls;
} Layer;

/* A Read or Write of a *tls.Conn in flight. A goroutine's stack can move, so positions in it are
 * kept as distances from its top. */
typedef struct {
    uint64_t goroutine, depth, connection, buffer;
    bool on_stack, writes, closes;
} GoCall;

typedef struct {
    pid_t pid;
    int tasks;
    uint64_t image;       /* new at each fork and exec */
    uint64_t start_stack; /* set at exec and inherited, so it tells whose child an orphan is */
    uint64_t scratch;     /* a page of the child's for injected calls, or 0 */
    bool hidden;          /* not dumpable: /proc and process_vm_readv are closed to us */
    int memory;           /* /proc/PID/mem, held only while hidden; else -1 */
    bool sandboxed;       /* it or an ancestor has asked for a seccomp filter of its own */
    uint64_t read_stops;
    bool had_threads;
    bool had_sockets; /* at its death */
    LIST(Site) sites;
    LIST(Layer) layers;
    LIST(GoCall) go_calls;
    LIST(Descriptor) descriptors;
    LIST(Trap) traps; /* filters outlive exec and cannot be removed */
} Process;

typedef enum { SHAPE_BUFFER, SHAPE_VECTOR, SHAPE_MESSAGE, SHAPE_MESSAGES, SHAPE_OPAQUE } Shape;
/* A syscall that moves bytes; `fd` and `flags` are argument positions, and flags 0 means none. */
typedef struct {
    int number;
    bool writes;
    Shape shape;
    int fd, flags;
} Transfer;

typedef struct {
    long number;
    uint64_t args[6];
} Syscall;

/* A probed call that has returned. Tickets come from a counter that each reporting return raises, so
 * a call's two tickets enclose those of the calls inside it. */
typedef struct {
    uint64_t ticket_after, ticket_before, connection;
} Return;

/* What the last probed call on a thread reported, so that a probed caller does not repeat it. */
typedef struct {
    uint64_t connection, ticket;
    SiteKind kind;
} Reported;

typedef struct Task {
    pid_t tid;
    Process *process;
    bool started;
    bool awaits_exit; /* of `call` */
    Syscall call;
    Socket *socket; /* that `call` reads or writes */
    const Transfer *transfer;
    int steps; /* how many more of its syscalls to watch for a read that no filter traps */
    Reported reported;
    struct Task *next;
} Task;

/* Where a task stands, which decides how a syscall can be injected. */
typedef enum { STOP_OTHER, STOP_SECCOMP, STOP_ENTRY, STOP_AFTER_SYSCALL, STOP_EXEC } StopKind;

/* loop.c */
extern Hooks hooks;
extern Task *stopped; /* the task whose stop is being handled */

/* queue.c */
enum { CHUNK_BYTES = 256 * 1024, PREVIEW_BYTES = 64 * 1024 };
void queue_open(void);
void queue_finish(void);
void queue_discard(void);
void emit(Record record, const void *data, size_t size);
void notice(pid_t pid, bool degrades, const char *format, ...) __attribute__((format(printf, 3, 4)));
int64_t monotonic_ms(void);

/* wait.c */
pid_t wait_next(int *status);
bool wait_for(pid_t tid, int *status);
void wait_defer(pid_t tid, int status);
bool wait_is_dead(pid_t tid);
bool wait_is_ours(pid_t tid);

/* tasks.c */
Task *task_find(pid_t tid);
Task *task_root(pid_t pid);
Task *task_adopt(pid_t tid, Process *parent);
void task_remove(Task *task);
void tasks_each(void (*visit)(Task *, void *), void *context);
void tasks_clear(void);
void process_reset(Process *process);
void process_exited(Process *process, int status);

/* memory.c */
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

/* inject.c */
void inject_allow(StopKind kind);
long inject_syscall(Task *task, Syscall call);
#define INJECT(task, number, ...) inject_syscall(task, (Syscall){number, {__VA_ARGS__}})
void inject_result(Task *task, long result);
uint64_t inject_scratch(Task *task);
void inject_reveal(Task *task);
bool inject_finish(Task *task);

/* filter.c */
enum { FILTER_MAX = 256, I386_SOCKETCALL = 102, I386_CONNECT = 362, SOCKET_TYPE_MASK = 0xf };
typedef struct {
    struct sock_filter code[FILTER_MAX];
    unsigned short length;
} Filter;
extern Trap reserved; /* where new sockets are moved; set by filter_base */
void filter_base(Filter *filter);
void filter_trap(Filter *filter, Trap trap);

/* launch.c */
Launch launch(char **argv, char **envp);

/* signals.c */
void signals_take(void);
void signals_in_child(void);
void signals_listen(bool listen);
void signals_forward_to(pid_t root);
int signals_deliver(Task *task, int signal);
void signals_root_stopped(int signal);
void signals_tick_soon(void);
bool signals_ticked(void);
bool signals_want_end(void);

/* images.c */
void image_executed(Task *task);
void image_mapped(Task *task, uint64_t address);
void images_forget(void);

/* sites.c */
void site_stub_stop(Task *task, uint64_t address, uint64_t stack);
bool site_breakpoint(Task *task);
bool site_fault(Task *task);
bool site_copied(Task *task, uint64_t stub, const Return *call, int64_t time_ns, const void *data,
                 size_t size);

/* ring.c */
void ring_offer(Task *task, const Site *site);
void ring_close(Process *process);
void rings_drain(void);
bool rings_open(void);

/* golang.c */
void go_stop(Task *task, const Site *site, const Regs *regs);

/* syscalls.c */
void syscall_entered(Task *task);
void syscall_returned(Task *task, long result);
void syscall_stepped(Task *task);
void syscall_foreign(Task *task);

/* sockets.c */
Socket *socket_find(const Process *process, uint64_t fd);
Socket *socket_new(SocketKind kind);
Record socket_record(const Task *task, const Socket *socket, RecordKind kind);
void socket_attach(Process *process, int fd, Socket *socket);
void socket_detach(Process *process, int fd);
void socket_classify(Task *task, Socket *socket, SocketState state);
void socket_call_ended(Task *task);
void socket_audit(Task *task, int fd);
bool sockets_shared(Process *process);
void sockets_after_exec(Task *task);

/* traps.c */
int trap_move(Task *task, int fd);
void traps_make_room(Task *task);
void traps_update(Task *task);

/* heads.c */
typedef struct {
    uint8_t bytes[8];
    size_t size;
    uint64_t total; /* of the message that they begin */
} Head;
bool begins_with(const Head *head, const char *text);
bool begins_record(const Head *head);
bool begins_client_hello(const Head *head);
bool begins_request(const Head *head);

/* screen.c */
bool screen_pending(const Socket *socket);
bool screen_write(Task *task, Socket *socket, const Head *head);

/* transfer.c */
extern const Transfer transfers[];
extern const size_t transfer_count;
const Transfer *transfer_of(const Task *task);
void transfer_entered(Task *task, const Transfer *transfer);
void transfer_returned(Task *task, long result);
