/* Calls that a watcher has handed over. Once it knows a cipher's connection and the layout of its results,
 * the stub reports that cipher's records as reads, so they go through the ring. A slot names the one call
 * that may come next, and only a success moves it on: any other call stops for the watcher as before. */
#include "tracee.h"

#include <sys/mman.h>

/* As stubs.py reads it. */
typedef struct {
    uint64_t next_call; /* the key, with the sequence number's low bits above it */
    Shortcut shortcut;
} Slot;
_Static_assert(sizeof(Slot) * SLOTS == PAGE_BYTES, "arming.py gives the table one page");

static const uint64_t key_mask = (UINT64_C(1) << KEY_BITS) - 1;

static bool has_table(const Site *site, int32_t tag) {
    return site->kind == SITE_CANDIDATE && site->tag == tag && site->table;
}

static uint64_t slot_of(const Site *site, uint64_t key) {
    return site->table + sizeof(Slot) * slot_index(key);
}

static bool set_next_call(uint64_t slot, uint64_t call) {
    return memory_write(stopped, slot, &call, sizeof call);
}

/* Sends a candidate's calls past the table from now on, and its reports out under `reported_as`. */
static bool switch_on(const Site *candidate, int32_t reported_as) {
    uint8_t position;
    if (!FETCH(stopped, candidate->retire_address, &position)) return false;
    if (position == candidate->shortcut_byte) return true;
    /* A forked child has a watcher of its own, which knows none of these connections. */
    if (INJECT(stopped, SYS_madvise, candidate->table, PAGE_BYTES, MADV_WIPEONFORK)) return false;
    EACH(Site, site, stopped->process->sites)
        if (site->kind == SITE_READ_RETURN && site->function == candidate->function) site->tag = reported_as;
    return memory_write(stopped, candidate->retire_address, &candidate->shortcut_byte, 1);
}

void stopped_open_shortcut(int32_t tag, int32_t reported_as, uint64_t key, uint64_t sequence,
                           const Shortcut *shortcut) {
    if (key > key_mask || stopped->process->sandboxed) return;
    EACH(const Site, site, stopped->process->sites) {
        if (!has_table(site, tag) || !switch_on(site, reported_as)) continue;
        /* Another key's thread may be reading this slot. It checks `next_call` before and after. */
        uint64_t slot = slot_of(site, key);
        if (set_next_call(slot, 0) &&
            memory_write(stopped, slot + offsetof(Slot, shortcut), shortcut, sizeof *shortcut))
            set_next_call(slot, key | sequence << KEY_BITS);
    }
}

bool stopped_close_shortcut(int32_t tag, uint64_t key) {
    bool was_open = false;
    EACH(const Site, site, stopped->process->sites) {
        uint64_t call;
        if (has_table(site, tag) && FETCH(stopped, slot_of(site, key), &call) && (call & key_mask) == key)
            was_open |= set_next_call(slot_of(site, key), 0);
    }
    return was_open;
}
