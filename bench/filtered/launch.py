"""`launch.py COMMAND...` runs the command under a seccomp filter of one instruction: allow."""

import ctypes
import os
import struct
import sys

_PR_SET_NO_NEW_PRIVS, _SYS_SECCOMP, _SET_MODE_FILTER, _FLAG_SPEC_ALLOW = 38, 317, 1, 4
_RETURN, _ALLOW = 0x06, 0x7FFF0000

if __name__ == "__main__":
    libc = ctypes.CDLL(None, use_errno=True)
    code = ctypes.create_string_buffer(struct.pack("HBBI", _RETURN, 0, 0, _ALLOW))
    program = struct.pack("HP", 1, ctypes.addressof(code))
    if libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) or libc.syscall(
        _SYS_SECCOMP, _SET_MODE_FILTER, _FLAG_SPEC_ALLOW, program
    ):
        sys.exit(f"no seccomp filter: {os.strerror(ctypes.get_errno())}")
    os.execvp(sys.argv[1], sys.argv[1:])
