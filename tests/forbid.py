"""Runs a command with one system call refused, as a container's seccomp profile does."""

import ctypes
import errno
import os
import struct
import sys

# Offsets in `struct seccomp_data`: the call's number, its first argument, and its fourth one's upper half.
NUMBER, FIRST, FOURTH_HIGH = 0, 16, 44
EQUAL, ABOVE = 0x15, 0x25
RULES = {
    "ptrace": [(NUMBER, EQUAL, 101)],
    "unshare": [(NUMBER, EQUAL, 272)],
    "perf_event_open": [(NUMBER, EQUAL, 298)],
    # A pwrite above 4 GiB is one to /proc/PID/mem. This stands in for proc_mem.force_override=never.
    "proc_mem": [(NUMBER, EQUAL, 18), (FOURTH_HIGH, ABOVE, 0)],
    "poketext": [(NUMBER, EQUAL, 101), (FIRST, EQUAL, 4)],
}


def forbidding(syscall, argv):
    return [sys.executable, __file__, syscall, *map(str, argv)]


if __name__ == "__main__":
    load, give = 0x20, 0x06
    refuse, allow = 0x50000 | errno.EPERM, 0x7FFF0000
    steps = [(give, 0, 0, refuse), (give, 0, 0, allow)]
    for offset, comparison, value in reversed(RULES[sys.argv[1]]):
        steps[:0] = [(load, 0, 0, offset), (comparison, 0, len(steps) - 1, value)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    libc = ctypes.CDLL(None)
    no_new_privs, set_seccomp, filter_mode = 38, 22, 2
    assert libc.prctl(no_new_privs, 1, 0, 0, 0) == 0
    assert libc.prctl(set_seccomp, filter_mode, struct.pack("HP", len(steps), ctypes.addressof(code))) == 0
    os.execvp(sys.argv[2], sys.argv[2:])
