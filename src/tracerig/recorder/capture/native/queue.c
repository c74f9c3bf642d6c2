/* The queue of records between the engine's thread and the consumer's. */
#include "queue.h"
#include "signals.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <time.h>

/* Records are left to gather this long, so that a burst costs the consumer few wake-ups. */
enum { GATHER_MS = 10 };
/* In a run of reads on one stream, those after the first few are joined while they come this close to
 * their record's time. So a burst is cheap to record, and the start of a reply is dated exactly. */
enum { READS_APART = 16, JOIN_NS = 1000 * 1000 };

/* A thread that queues much is held back long before this. Only here does the engine itself wait. */
enum { MOST_BLOCKS = 128 };

typedef struct Block {
    struct Block *next;
    size_t used; /* always whole records */
    char bytes[QUEUE_BYTES];
} Block;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static Block *first, *last, *spare;
/* Counts of the blocks before `last` and before `first`. */
static _Atomic uint64_t filled, emptied;
static _Atomic bool awaited;
static bool finished, discarding;
static Record latest; /* at the end of the last block, unless that is empty */
static uint64_t run;  /* how many reads like it came straight before it */

static int64_t clock_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

int64_t monotonic_ms(void) { return clock_ns(CLOCK_MONOTONIC) / 1000000; }

static Block *block_new(void) {
    Block *block = spare ? spare : resize(NULL, sizeof *block);
    spare = block->next = NULL;
    block->used = 0;
    return block;
}

static void drop_first(void) {
    free(spare);
    spare = first;
    first = first->next;
    emptied++;
}

void queue_open(void) {
    while (first) drop_first();
    first = last = block_new();
    filled = emptied = 1;
    awaited = false;
    latest = (Record){0};
    finished = discarding = false;
}

bool queue_is_behind(void) { return filled > emptied; }

uint64_t queue_mark(void) { return filled; }

/* Whether the consumer has taken the blocks that were full at the mark. If not, its next take gives a tick.
 */
bool queue_has_reached(uint64_t mark) {
    awaited = true;
    return emptied >= mark;
}

static void announce(bool *flag) {
    pthread_mutex_lock(&lock);
    *flag = true;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

void queue_finish(void) { announce(&finished); }

/* The consumer has left: the engine must never wait for it again. */
void queue_discard(void) { announce(&discarding); }

static bool continues_latest(const Record *record) {
    return (record->kind == RECORD_INBOUND || record->kind == RECORD_SKIPPED_INBOUND) &&
           record->kind == latest.kind && record->pid == latest.pid && record->tag == latest.tag &&
           record->object == latest.object;
}

static void append(Record record, const void *data) {
    run = continues_latest(&record) ? run + 1 : 0;
    if (run > READS_APART && last->used && (uint64_t)record.time_ns - (uint64_t)latest.time_ns < JOIN_NS) {
        latest.size += record.size;
        latest.value += record.value;
    } else {
        latest = record;
        last->used += sizeof record;
    }
    if (record.size) memcpy(last->bytes + last->used, data, record.size);
    last->used += record.size;
    memcpy(last->bytes + last->used - latest.size - sizeof latest, &latest, sizeof latest);
}

void emit(Record record, const void *data, size_t size) {
    record.size = (uint32_t)MIN(size, QUEUE_BYTES / 2 - sizeof record);
    if (!record.time_ns) record.time_ns = clock_ns(CLOCK_REALTIME);
    pthread_mutex_lock(&lock);
    while (!discarding && filled - emptied >= MOST_BLOCKS) pthread_cond_wait(&changed, &lock);
    if (!discarding) {
        if (last->used + sizeof record + record.size > QUEUE_BYTES) {
            last->next = block_new();
            last = last->next;
            filled++;
        }
        bool was_empty = last->used == 0;
        append(record, data);
        if (was_empty || last->used >= QUEUE_BYTES / 2) pthread_cond_broadcast(&changed);
    }
    pthread_mutex_unlock(&lock);
}

void notice(pid_t pid, bool degrades, const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    emit((Record){.kind = RECORD_NOTICE, .pid = pid, .value = degrades}, text, strlen(text));
}

static void wait_until(size_t bytes, int timeout_ms) {
    int64_t end = clock_ns(CLOCK_REALTIME) + timeout_ms * INT64_C(1000000);
    struct timespec deadline = {end / 1000000000, end % 1000000000};
    while (!finished && first == last && first->used < bytes)
        if (pthread_cond_timedwait(&changed, &lock, &deadline)) return;
}

int64_t engine_take(char *into, int timeout_ms) {
    pthread_mutex_lock(&lock);
    wait_until(1, timeout_ms);
    if (first->used) wait_until(QUEUE_BYTES / 2, GATHER_MS);
    int64_t taken = first->used == 0 && finished ? -1 : (int64_t)first->used;
    memcpy(into, first->bytes, first->used);
    if (first == last) first->used = 0;
    else drop_first();
    if (atomic_exchange(&awaited, false) && !finished) signals_tick_in(0);
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
    return taken;
}
