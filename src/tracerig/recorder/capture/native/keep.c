/* What of a connection's traffic goes into the queue. With `model_only`, what cannot be part of an exchange
 * with a model or an MCP server is only counted. Python makes the finer choice among the rest. */
#include "keep.h"
#include "queue.h"

#include <ctype.h>

/* While the consumer is behind, a thread may queue this much before it has to wait. */
enum { SHARE_BYTES = 1024 * 1024 };

bool model_only;

static bool begins(const char *text, const char *start) { return strncmp(text, start, strlen(start)) == 0; }

/* A whole head that fetches or stores a file. Event streams and stored replies are fetched too. */
static bool is_other_request(const char *data, size_t size) {
    static const char *const signs[] = {"upgrade", "event-stream", "\nmcp-", "/responses"};
    char head[KEEP_HEAD_BYTES + 1];
    const char *end = memmem(data, MIN(size, (size_t)KEEP_HEAD_BYTES), "\r\n\r\n", 4);
    if (!end) return false;
    for (const char *at = data; at < end; at++) head[at - data] = (char)tolower((unsigned char)*at);
    head[end - data] = '\0';
    for (size_t index = 0; index < COUNT(signs); index++)
        if (strstr(head, signs[index])) return false;
    return begins(head, "put ") ||
           ((begins(head, "get ") || begins(head, "head ")) && end + 4 == data + size);
}

/* HTTP/1 answers in turn, so a request settles everything up to the next one. */
Interest keep_after_write(Interest before, const void *data, size_t size) {
    Head head = {.size = MIN(size, sizeof head.bytes)};
    memcpy(head.bytes, data, head.size);
    if (before == INTEREST_ALWAYS || !may_begin_request(&head)) return before;
    if (size >= 4 && memcmp(data, "PRI ", 4) == 0) return INTEREST_ALWAYS;
    return before != INTEREST_ASKED && is_other_request(data, size) ? INTEREST_NONE : INTEREST_ASKED;
}

static Followed *find(const Process *process, uint64_t object) {
    EACH(Followed, followed, process->followed)
        if (followed->object == object) return followed;
    return NULL;
}

/* Whether a TLS object's record is to be queued as it is. A socket's was settled at its syscall. */
static bool is_wanted(Process *process, const Record *record, const void *data, size_t size) {
    Followed *followed = find(process, record->object);
    Interest interest = followed ? followed->interest : INTEREST_NONE;
    if (record->kind == RECORD_CLOSED) interest = INTEREST_NONE;
    else if (record->kind == RECORD_INBOUND && interest == INTEREST_ASKED) interest = INTEREST_ANSWERED;
    else if (record->kind == RECORD_OUTBOUND || record->kind == RECORD_WRITE_BEGIN)
        interest = keep_after_write(interest, data, size);
    if (followed && interest == INTEREST_NONE) REMOVE(process->followed, followed);
    else if (followed) followed->interest = interest;
    else if (interest != INTEREST_NONE) APPEND(process->followed, ((Followed){record->object, interest}));
    return interest != INTEREST_NONE;
}

/* Queues a record of a connection, on that thread's account. */
void keep_emit(Task *task, Record record, const void *data, size_t size) {
    if (model_only && record.tag >= 0 && !is_wanted(task->process, &record, data, size)) {
        if (record.kind == RECORD_INBOUND || record.kind == RECORD_OUTBOUND) {
            record.kind = record.kind == RECORD_INBOUND ? RECORD_SKIPPED_INBOUND : RECORD_SKIPPED_OUTBOUND;
            record.value = (int64_t)size;
        }
        if (record.kind != RECORD_HELLO) size = 0;
    }
    task->queued = queue_is_behind() ? task->queued + sizeof record + size : 0;
    emit(record, data, size);
}

/* Whether the thread must wait for the consumer. Others run on meanwhile. */
bool keep_is_greedy(const Task *task) { return task->queued > SHARE_BYTES && queue_is_behind(); }
