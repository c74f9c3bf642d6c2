/* Reads that cost no stop. Once a process has made a few, its stubs copy each into memory that it
 * shares with the tracer, where the bytes outlast even SIGKILL. Every ring is emptied before any stop
 * is handled, which keeps the order of events. A stub that cannot use its ring stops as before. */
#include "keep.h"
#include "probes.h"
#include "queue.h"
#include "signals.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <time.h>

enum { READS_BEFORE_RING = 16 };

/* In `state`, beside the count of bytes used. Whoever sets BUSY may append, or empty the ring. A stub
 * both sets and clears it by compare-and-swap, so none can finish an entry in a closed ring. */
#define BUSY UINT32_C(0x80000000)
#define CLOSED UINT32_MAX

/* As stubs.py fills them. The child can write here, so each number is copied and then checked. */
typedef struct {
    _Atomic uint32_t state;
    char entries[RING_BYTES];
} Shared;

/* `size` bytes of data follow, unaligned. */
typedef struct {
    struct timespec time;
    uint64_t tid, stub, size;
    Return call;
} Entry;
_Static_assert(sizeof(Entry) == RING_ENTRY_BYTES, "stubs.py counts on it");

typedef struct {
    Process *process;
    Shared *shared;
    uint64_t address; /* in the child */
    uint32_t taken;
    bool greedy; /* so it is left to fill, and its thread to stop */
} Ring;

static LIST(Ring) rings;

static Ring *find(const Process *process) {
    EACH(Ring, ring, rings)
        if (ring->process == process) return ring;
    return NULL;
}

/* Reports the entries up to `state`'s count. False if they make no sense. */
static bool take(Ring *ring, uint32_t state) {
    uint32_t used = state & ~BUSY;
    if (used > RING_BYTES || used < ring->taken) return false;
    while (ring->taken < used) {
        Entry entry;
        const char *start = ring->shared->entries + ring->taken;
        if (used - ring->taken < sizeof entry) return false;
        memcpy(&entry, start, sizeof entry);
        Task *task = entry.tid <= INT32_MAX ? task_find((pid_t)entry.tid) : NULL;
        if (!task || entry.size > used - ring->taken - sizeof entry) return false;
        int64_t time_ns = (int64_t)((uint64_t)entry.time.tv_sec * 1000000000 + (uint64_t)entry.time.tv_nsec);
        if (!site_copied(task, entry.stub, &entry.call, time_ns, start + sizeof entry, entry.size))
            return false;
        ring->greedy = keep_is_greedy(task);
        ring->taken += (uint32_t)(sizeof entry + entry.size);
    }
    return true;
}

static void retire(Ring *ring, bool intact) {
    uint32_t state = atomic_exchange(&ring->shared->state, CLOSED);
    if (!intact || !take(ring, state))
        notice(ring->process->pid, true,
               "bytes-lost it overwrote the memory in which its reads are recorded");
    munmap(ring->shared, sizeof(Shared));
    REMOVE(rings, ring);
}

void ring_close(Process *process) {
    Ring *ring = find(process);
    if (ring) retire(ring, true);
}

void rings_drain(void) {
    for (size_t index = rings.count; index--;) {
        Ring *ring = &rings.items[index];
        uint32_t state = ring->shared->state;
        if (!take(ring, state)) {
            retire(ring, false);
        } else if (state && !(state & BUSY) && !(ring->greedy && queue_is_behind()) &&
                   atomic_compare_exchange_strong(&ring->shared->state, &state, 0)) {
            ring->taken = 0;
        }
    }
}

bool rings_open(void) { return rings.count > 0; }

/* The child's file, sealed so that it cannot shrink under the tracer, or MAP_FAILED. */
static Shared *map_here(Task *task, long theirs) {
    char name[32];
    snprintf(name, sizeof name, "fd/%ld", theirs);
    inject_reveal(task);
    int fd = proc_open(task->tid, name, O_RDWR);
    if (fd < 0) return MAP_FAILED;
    bool ready = fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0 && fallocate(fd, 0, 0, sizeof(Shared)) == 0;
    Shared *shared =
        ready ? mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0) : MAP_FAILED;
    close(fd);
    return shared;
}

static void create(Task *task) {
    static const char name[] = "tracerig";
    /* Entries name their threads, so the child must number them as the tracer does. */
    if (INJECT(task, SYS_gettid, 0) != task->tid) return;
    uint64_t page = inject_scratch(task);
    if (!page || !memory_write(task, page, name, sizeof name)) return;
    long fd = INJECT(task, SYS_memfd_create, page, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0) return;
    Shared *shared = map_here(task, fd);
    long address = shared == MAP_FAILED ? -1
                                        : INJECT(task, SYS_mmap, 0, sizeof *shared, PROT_READ | PROT_WRITE,
                                                 MAP_SHARED, (uint64_t)fd, 0);
    INJECT(task, SYS_close, (uint64_t)fd);
    if (address > 0 && INJECT(task, SYS_madvise, (uint64_t)address, sizeof *shared, MADV_DONTFORK) == 0) {
        APPEND(rings, ((Ring){task->process, shared, (uint64_t)address, 0, false}));
        signals_tick_soon();
    } else if (shared != MAP_FAILED) {
        munmap(shared, sizeof *shared);
    }
}

/* At a read that stopped: lets that stub's later ones use the ring. One try is made to create it. */
void ring_offer(Task *task, const Site *site) {
    Process *process = task->process;
    if (!site->ring_pointer || process->sandboxed) return;
    if (++process->read_stops == READS_BEFORE_RING) create(task);
    const Ring *ring = find(process);
    uint64_t pointer;
    if (!ring || !FETCH(task, site->ring_pointer, &pointer) || pointer) return;
    /* A forked child finds the pointer cleared, and earns a ring of its own. */
    if (INJECT(task, SYS_madvise, site->ring_pointer, PAGE_BYTES, MADV_WIPEONFORK) == 0)
        memory_write(task, site->ring_pointer, &ring->address, sizeof ring->address);
    else ring_close(process);
}
