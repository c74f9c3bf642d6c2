/* The table of traced threads and processes. */
#include "keep.h"
#include "probes.h"
#include "queue.h"
#include "sockets.h"
#include "traps.h"

enum { BUCKETS = 1024, GHOSTS = 64 };

static Task *buckets[BUCKETS];
static uint64_t images;

/* The latest processes to die. One killed inside fork never reports its child, who still runs its
 * patched code and its filters. */
static Process *ghosts[GHOSTS];
static size_t deaths;

Task *task_find(pid_t tid) {
    Task *task = buckets[tid % BUCKETS];
    while (task && task->tid != tid) task = task->next;
    return task;
}

Record task_record(const Task *task, RecordKind kind, int32_t tag, uint64_t object) {
    return (Record){kind, .pid = task->process->pid, .tag = tag, .thread = (uint64_t)task->tid,
                    .object = object};
}

void tasks_each(void (*visit)(Task *, void *), void *context) {
    for (size_t bucket = 0; bucket < BUCKETS; bucket++)
        for (Task *task = buckets[bucket]; task; task = task->next) visit(task, context);
}

static Task *task_new(pid_t tid, Process *process) {
    Task *task = resize(NULL, sizeof *task);
    *task = (Task){.tid = tid, .process = process, .next = buckets[tid % BUCKETS]};
    process->had_threads |= process->tasks++ > 0;
    return buckets[tid % BUCKETS] = task;
}

static Process *process_new(pid_t pid) {
    Process *process = resize(NULL, sizeof *process);
    *process = (Process){.pid = pid, .image = ++images, .memory = -1};
    return process;
}

/* Forgets all that lived in the address space. */
void process_reset(Process *process) {
    ring_close(process);
    memory_drop(process);
    CLEAR(process->sites);
    CLEAR(process->layers);
    CLEAR(process->go_calls);
    CLEAR(process->followed);
    CLEAR(process->reporters);
    process->image = ++images;
    process->scratch = process->read_stops = 0;
    process->hidden = false;
}

static void process_release(Process *process) {
    if (!process || --process->tasks) return;
    process_reset(process);
    CLEAR(process->descriptors);
    CLEAR(process->traps);
    free(process);
}

static Process *process_fork(const Process *parent, pid_t pid) {
    Process *child = process_new(pid);
    child->start_stack = parent->start_stack;
    child->scratch = parent->scratch;
    child->hidden = parent->hidden;
    child->output = parent->output;
    child->sandboxed = parent->sandboxed;
    EACH(Site, site, parent->sites) APPEND(child->sites, *site);
    EACH(Followed, followed, parent->followed) APPEND(child->followed, *followed);
    EACH(Reporter, reporter, parent->reporters) APPEND(child->reporters, *reporter);
    EACH(Trap, trap, parent->traps) APPEND(child->traps, *trap);
    EACH(Descriptor, held, parent->descriptors) socket_attach(child, held->fd, held->socket);
    emit((Record){.kind = RECORD_FORKED, .pid = pid, .value = parent->pid}, NULL, 0);
    if (parent->had_sockets)
        notice(pid, true, "socket-not-followed inherited sockets from a parent killed in fork");
    return child;
}

Task *task_root(pid_t pid) {
    Task *task = task_new(pid, process_new(pid));
    task->started = true;
    return task;
}

/* For a process with the orphan's code. One that has died is its parent; a live one only a relative. */
typedef struct {
    uint64_t start_stack;
    Process *dead, *alive;
} Search;

static bool is_kin(const Process *process, const Search *search) {
    return search->start_stack ? process->start_stack == search->start_stack : process->hidden;
}

static void match_task(Task *task, void *context) {
    Search *search = context;
    if (is_kin(task->process, search))
        *(wait_is_dead(task->tid) ? &search->dead : &search->alive) = task->process;
}

/* The process that made `tid`, when the new task's stop arrives before the parent's event, or without it. */
static Process *find_parent(pid_t tid) {
    char text[2048], *field;
    pid_t group = 0, parent = 0;
    if (proc_read(tid, "status", text, sizeof text) <= 0) return NULL;
    if ((field = strstr(text, "\nTgid:"))) group = atoi(field + strlen("\nTgid:"));
    if ((field = strstr(text, "\nPPid:"))) parent = atoi(field + strlen("\nPPid:"));
    Task *known = task_find(group == tid ? parent : group);
    if (group != tid) return known ? known->process : NULL;

    Search search = {0};
    field = proc_read(tid, "stat", text, sizeof text) > 0 ? strrchr(text, ')') : NULL;
    for (int number = 2; field && number < 28; number++) field = strchr(field + 1, ' ');
    if (field) search.start_stack = strtoull(field, NULL, 10); /* 0 when the process is hidden */
    if (known && (!search.start_stack || known->process->start_stack == search.start_stack))
        return known->process;

    tasks_each(match_task, &search);
    for (size_t age = 1; !search.dead && age <= MIN(deaths, (size_t)GHOSTS); age++)
        if (is_kin(ghosts[(deaths - age) % GHOSTS], &search)) search.dead = ghosts[(deaths - age) % GHOSTS];
    return search.dead ? search.dead : search.alive ? search.alive : known ? known->process : NULL;
}

/* Enters a new thread or process at the first news of it. It is never held for its parent's event,
 * which may not come. NULL if it is already dead. */
Task *task_adopt(pid_t tid, Process *parent) {
    if (!wait_is_ours(tid)) return NULL;
    if (!parent) parent = find_parent(tid);
    if (parent && syscall(SYS_tgkill, parent->pid, tid, 0) == 0) return task_new(tid, parent);
    if (parent) return task_new(tid, process_fork(parent, tid));
    if (syscall(SYS_tgkill, tid, tid, 0) != 0) return NULL;
    notice(tid, true,
           "unknown-parent its parent could not be found, so its probes and sockets are not followed");
    return task_new(tid, process_new(tid));
}

void task_remove(Task *task) {
    Task **link = &buckets[task->tid % BUCKETS];
    while (*link != task) link = &(*link)->next;
    *link = task->next;
    socket_call_ended(task);
    process_release(task->process);
    free(task);
}

void process_exited(Process *process, int status) {
    ring_close(process);
    EACH(Descriptor, held, process->descriptors) process->had_sockets |= held->socket->port != 0;
    while (process->descriptors.count) socket_detach(process, process->descriptors.items[0].fd);
    memory_drop(process);
    int returncode = WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
    emit((Record){.kind = RECORD_EXITED, .pid = process->pid, .value = returncode}, NULL, 0);

    /* Only a signal, or another thread's exit, can end a process inside fork. */
    if (!WIFSIGNALED(status) && !process->had_threads) return;
    Process **slot = &ghosts[deaths++ % GHOSTS];
    process_release(*slot);
    (*slot = process)->tasks++;
}

void tasks_clear(void) {
    for (size_t bucket = 0; bucket < BUCKETS; bucket++)
        while (buckets[bucket]) task_remove(buckets[bucket]);
    for (size_t index = 0; index < GHOSTS; index++) process_release(ghosts[index]);
    memset(ghosts, 0, sizeof ghosts);
    deaths = 0;
}
