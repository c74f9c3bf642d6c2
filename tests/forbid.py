"""Runs a command with one system call refused, as a container's seccomp profile does."""

import ctypes
import errno
import os
import struct
import sys

NUMBERS = {"ptrace": 101, "unshare": 272, "perf_event_open": 298}


def forbidding(syscall, argv):
    return [sys.executable, __file__, syscall, *map(str, argv)]


if __name__ == "__main__":
    load_number, jump_if_equal, give = 0x20, 0x15, 0x06
    refuse, allow = 0x50000 | errno.EPERM, 0x7FFF0000
    steps = [
        (load_number, 0, 0, 0),
        (jump_if_equal, 0, 1, NUMBERS[sys.argv[1]]),
        (give, 0, 0, refuse),
        (give, 0, 0, allow),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    libc = ctypes.CDLL(None)
    no_new_privs, set_seccomp, filter_mode = 38, 22, 2
    assert libc.prctl(no_new_privs, 1, 0, 0, 0) == 0
    assert libc.prctl(set_seccomp, filter_mode, struct.pack("HP", len(steps), ctypes.addressof(code))) == 0
    os.execvp(sys.argv[2], sys.argv[2:])
