/* Which socket carries a TLS object that encrypts into memory. Lengths cannot tell when calls are alike. But
 * the random bytes of a ClientHello are on the wire, and in the object or in a part that it points to. */
#include "keep.h"
#include "probes.h"

enum { OBJECT_BYTES = 512, POINTERS = 32, PART_BYTES = 256 };

static bool is_untied(const Socket *socket) { return socket->has_hello && !socket->object; }

/* Returns how many more sockets were found there. */
static int search(Task *task, uint64_t address, size_t size, Socket **found) {
    char bytes[OBJECT_BYTES];
    int count = 0;
    size = memory_read(task, address, bytes, size);
    EACH(Descriptor, held, task->process->descriptors) {
        Socket *socket = held->socket;
        if (!is_untied(socket) || socket == *found || !memmem(bytes, size, socket->random, RANDOM_BYTES))
            continue;
        *found = socket;
        count++;
    }
    return count;
}

/* At a probed write. */
void hello_find(Task *task, int32_t tag, uint64_t object) {
    bool any = false;
    EACH(Descriptor, held, task->process->descriptors) {
        if (held->socket->object == object) return;
        any |= is_untied(held->socket);
    }
    uint64_t words[POINTERS];
    if (!any || !FETCH(task, object, &words)) return;
    Socket *found = NULL;
    int count = search(task, object, OBJECT_BYTES, &found);
    for (size_t index = 0; index < POINTERS; index++)
        if (words[index] >= PAGE_BYTES && words[index] % sizeof *words == 0)
            count += search(task, words[index], PART_BYTES, &found);
    /* With two, one was a neighbour's on the heap. */
    if (count != 1) return;
    found->object = object;
    keep_emit(task, task_record(task, RECORD_HELLO, tag, object), found->random, RANDOM_BYTES);
}

void hello_forget(Process *process, uint64_t object) {
    EACH(Descriptor, held, process->descriptors) {
        if (held->socket->object != object) continue;
        held->socket->has_hello = false;
        held->socket->object = 0;
    }
}
