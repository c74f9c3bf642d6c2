/* Unix and UDP sockets mostly carry other things than calls to a model, so what they first send decides
 * whether they matter. HTTP and TLS on a Unix socket are then followed as on TCP. QUIC cannot be read. */
#include "engine.h"

#include <netinet/in.h>

enum {
    QUIC_LONG_HEADER = 0x80,
    QUIC_VERSION_1 = 1,
    QUIC_VERSION_2 = 0x6b3343cf,
    QUIC_SMALLEST_INITIAL = 1200
};

static bool begins_quic(const Head *head) {
    uint32_t version;
    if (head->total < QUIC_SMALLEST_INITIAL || head->size <= sizeof version) return false;
    memcpy(&version, head->bytes + 1, sizeof version);
    version = ntohl(version);
    return head->bytes[0] & QUIC_LONG_HEADER && (version == QUIC_VERSION_1 || version == QUIC_VERSION_2);
}

/* Whether the socket has yet to show that it is, or is not, worth following. */
bool screen_pending(const Socket *socket) {
    return socket->kind != KIND_TCP && (socket->state == SOCKET_UNKNOWN || socket->state == SOCKET_QUIC);
}

/* At a write on such a socket. True if it is followed from here on. */
bool screen_write(Task *task, Socket *socket, const Head *head) {
    if (socket->kind == KIND_UNIX) {
        if (begins_request(head) || begins_with(head, "CONNECT ") || begins_client_hello(head)) return true;
        if (head->size) socket->state = SOCKET_IGNORED;
    } else if (socket->state == SOCKET_UNKNOWN) {
        socket->state = begins_quic(head) ? SOCKET_QUIC : SOCKET_IGNORED;
    } else if (head->size && !(head->bytes[0] & QUIC_LONG_HEADER)) {
        /* Only now has a handshake succeeded. A client that gets no answer falls back to TCP. */
        socket->state = SOCKET_IGNORED;
        notice(task->process->pid, true,
               "quic-not-read it used QUIC (HTTP/3), whose plaintext no probe sees. Have it use HTTP/1 or "
               "HTTP/2");
    }
    return false;
}
