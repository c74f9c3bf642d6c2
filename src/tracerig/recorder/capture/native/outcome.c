/* How each attempt at a TCP connection turned out. One that does not block tells only later: to a read or a
 * write, to getsockopt, or to nobody before the socket is closed. */
#include "queue.h"
#include "sockets.h"
#include "tracee.h"

void outcome_attempt(Task *task, Socket *socket) {
    if (!socket->port || socket->outcome == OUTCOME_PENDING || socket->outcome == OUTCOME_CONNECTED) return;
    socket->outcome = OUTCOME_PENDING;
    emit(socket_record(task, socket, RECORD_CONNECTING), &socket->peer, socket->peer_size);
}

/* `result` is that of a call that succeeds only on a connection. */
void outcome_learn(Task *task, Socket *socket, long result) {
    if (!socket || socket->outcome != OUTCOME_PENDING || is_interruption(result)) return;
    if (result == -EINPROGRESS || result == -EALREADY || result == -EAGAIN || result == -ENOTCONN) return;
    bool connected = result >= 0 || result == -EISCONN || result == -ECONNRESET || result == -EPIPE;
    socket->outcome = connected ? OUTCOME_CONNECTED : OUTCOME_FAILED;
    Record record = socket_record(task, socket, RECORD_CONNECTED);
    record.value = connected ? 0 : -result;
    emit(record, NULL, 0);
}

/* SO_ERROR has been written to `address`. It is 0 also while the attempt goes on. */
void outcome_read(Task *task, Socket *socket, uint64_t address) {
    int error;
    if (FETCH(task, address, &error) && error) outcome_learn(task, socket, -error);
}

/* The bytes that were seen one by one are exact. The kernel's counts serve for all other sockets. */
void outcome_end(const Socket *socket, pid_t pid) {
    if (socket->outcome == OUTCOME_NONE) return;
    bool exact = socket->state == SOCKET_PLAIN && !socket->skips;
    uint64_t counts[] = {exact ? socket->sent : socket->kernel_sent,
                         exact ? socket->received : socket->kernel_received};
    emit((Record){.kind = RECORD_DISCONNECTED, .pid = pid, .tag = -1, .object = socket->number}, counts,
         exact || socket->counted ? sizeof counts : 0);
}
