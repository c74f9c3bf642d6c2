/* What a connection's first bytes say about it. Unix and UDP sockets mostly carry other things than calls
 * to a model. HTTP and TLS on a Unix socket are then followed as on TCP. QUIC cannot be read. */
#include "queue.h"
#include "sockets.h"

#include <netinet/in.h>

enum {
    QUIC_LONG_HEADER = 0x80,
    QUIC_VERSION_1 = 1,
    QUIC_VERSION_2 = 0x6b3343cf,
    QUIC_SMALLEST_INITIAL = 1200
};

/* Whether these bytes, however few, can begin a TLS record. */
bool begins_record(const Head *head) {
    const uint8_t *bytes = head->bytes;
    return head->size && bytes[0] >= 0x14 && bytes[0] <= 0x17 && (head->size < 2 || bytes[1] == 3) &&
           (head->size < 3 || bytes[2] <= 4);
}

bool begins_client_hello(const Head *head) {
    return head->size > 5 && begins_record(head) && head->bytes[0] == 0x16 && head->bytes[5] == 1;
}

static bool may_begin_with(const Head *head, const char *text) {
    return head->size && memcmp(head->bytes, text, MIN(head->size, strlen(text))) == 0;
}

/* Whether these bytes, however few, can begin a request of HTTP/1, or HTTP/2's preface. */
bool may_begin_request(const Head *head) {
    static const char *const methods[] = {"GET ",  "POST ",    "PUT ", "PATCH ",  "DELETE ",
                                          "HEAD ", "OPTIONS ", "PRI ", "CONNECT "};
    for (size_t index = 0; index < COUNT(methods); index++)
        if (may_begin_with(head, methods[index])) return true;
    return false;
}

/* After CONNECT, another protocol follows. */
bool begins_request(const Head *head) { return may_begin_request(head) && !may_begin_with(head, "CONNECT "); }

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
        /* Bytes that are not in its memory, as with sendfile, may be anything. */
        if (may_begin_request(head) || begins_record(head) || (head->total && !head->size)) return true;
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
