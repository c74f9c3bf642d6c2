/* tasks.c and wait.c */
#pragma once
#include "base.h"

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
    uint64_t output; /* the inode of the pipe that was its standard output at exec, or 0 */
    bool had_threads;
    bool had_sockets; /* at its death */
    LIST(Site) sites;
    LIST(struct Layer) layers;
    LIST(struct GoCall) go_calls;
    LIST(struct Followed) followed;
    LIST(struct Reporter) reporters;
    LIST(struct Descriptor) descriptors;
    LIST(struct Trap) traps; /* filters outlive exec and cannot be removed */
} Process;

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

/* A syscall that resume.c makes again. ARMED: the thread is about to. CUT: it was interrupted once more. */
typedef struct {
    enum { RESUME_NONE, RESUME_ARMED, RESUME_RUNNING, RESUME_CUT } phase;
    long number;
    uint64_t moved; /* the bytes of its buffer that are done */
    int64_t began_ms, deadline_ms;
} Resume;

typedef struct Task {
    pid_t tid;
    Process *process;
    bool started;
    bool awaits_exit; /* of `call` */
    Syscall call;
    struct Socket *socket; /* that `call` reads or writes */
    const struct Transfer *transfer;
    int steps; /* how many more of its syscalls to watch for a read that no filter traps */
    Reported reported;
    Resume resume;
    struct {
        bool existed, is_folder;
        uint64_t stamp;
    } file;                /* that `call` names, as it was before */
    uint64_t queued;       /* since the consumer fell behind */
    uint64_t parked_until; /* it stays in its stop until the consumer reaches this mark; or 0 */
    struct Task *next;
} Task;

extern Task *stopped; /* the task whose stop is being handled */
Task *task_find(pid_t tid);
Record task_record(const Task *task, RecordKind kind, int32_t tag, uint64_t object);
Task *task_root(pid_t pid);
Task *task_adopt(pid_t tid, Process *parent);
void task_remove(Task *task);
void tasks_each(void (*visit)(Task *, void *), void *context);
void tasks_clear(void);
void process_reset(Process *process);
void process_exited(Process *process, int status);

pid_t wait_next(int *status, bool soon);
bool wait_for(pid_t tid, int *status);
void wait_defer(pid_t tid, int status);
bool wait_is_dead(pid_t tid);
bool wait_is_ours(pid_t tid);
