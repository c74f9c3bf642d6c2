/* The bounded queue of records between the engine's thread and the consumer's. */
#include "queue.h"

#include <pthread.h>
#include <stdarg.h>
#include <time.h>

/* Records are left to gather this long, so that a burst costs the consumer few wake-ups. */
enum { GATHER_MS = 10 };
/* In a run of reads on one stream, those after the first few are joined while they come this close to
 * their record's time. So a burst is cheap to record, and the start of a reply is dated exactly. */
enum { READS_APART = 16, JOIN_NS = 1000 * 1000 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static char buffer[QUEUE_BYTES];
static size_t used; /* always whole records */
static bool finished, discarding;
static Record latest; /* at the end of the buffer, unless that is empty */
static uint64_t run;  /* how many reads like it came straight before it */

static int64_t clock_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

int64_t monotonic_ms(void) { return clock_ns(CLOCK_MONOTONIC) / 1000000; }

void queue_open(void) {
    used = 0;
    latest = (Record){0};
    finished = discarding = false;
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
    return record->kind == RECORD_INBOUND && latest.kind == RECORD_INBOUND && record->pid == latest.pid &&
           record->tag == latest.tag && record->object == latest.object;
}

static void append(Record record, const void *data) {
    run = continues_latest(&record) ? run + 1 : 0;
    if (run > READS_APART && used && (uint64_t)record.time_ns - (uint64_t)latest.time_ns < JOIN_NS) {
        latest.size += record.size;
    } else {
        latest = record;
        used += sizeof record;
    }
    if (record.size) memcpy(buffer + used, data, record.size);
    used += record.size;
    memcpy(buffer + used - latest.size - sizeof latest, &latest, sizeof latest);
}

/* Waits while the queue is full, which keeps the tracees stopped: that is the back-pressure. */
void emit(Record record, const void *data, size_t size) {
    record.size = (uint32_t)MIN(size, QUEUE_BYTES / 2 - sizeof record);
    if (!record.time_ns) record.time_ns = clock_ns(CLOCK_REALTIME);
    pthread_mutex_lock(&lock);
    while (!discarding && used + sizeof record + record.size > QUEUE_BYTES)
        pthread_cond_wait(&changed, &lock);
    if (!discarding) {
        bool was_empty = used == 0;
        append(record, data);
        if (was_empty || used >= QUEUE_BYTES / 2) pthread_cond_broadcast(&changed);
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
    while (!finished && used < bytes && pthread_cond_timedwait(&changed, &lock, &deadline) == 0) continue;
}

int64_t engine_take(char *into, int timeout_ms) {
    pthread_mutex_lock(&lock);
    wait_until(1, timeout_ms);
    if (used) wait_until(QUEUE_BYTES / 2, GATHER_MS);
    int64_t taken = used == 0 && finished ? -1 : (int64_t)used;
    memcpy(into, buffer, used);
    used = 0;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
    return taken;
}
