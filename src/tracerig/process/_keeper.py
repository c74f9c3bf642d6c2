"""The parent of one tree. A script of its own, on the standard library alone, so that it starts fast.

It adopts every orphan below it, so no descendant escapes by setsid or a double fork. It signals only
its own unreaped children, whose pids cannot have been reused. When the command exits, or when the
control socket closes because the owner asked or died, it kills what is left.

Owner to keeper: the specification, then single bytes (RELEASE, a signal, or GROUP plus a signal).
Keeper to owner: the pid, then after RELEASE the errno of the exec, then the return code.
"""

import ctypes
import marshal
import os
import select
import signal
import sys
from typing import Any, NoReturn

RELEASE = 0
GROUP = 128
NUMBER_BYTES = 4

_PR_SET_PDEATHSIG = 1
_PR_CAPBSET_DROP = 24
_PR_SET_CHILD_SUBREAPER = 36
_libc = ctypes.CDLL(None, use_errno=True)


def main(control: int) -> None:
    try:
        with open(control, "rb", closefd=False) as stream:
            spec = marshal.load(stream)
    except EOFError:
        return  # the owner was interrupted before it had said what to run
    os.set_inheritable(control, False)
    _libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    gate_out, gate_in = os.pipe()
    errno_out, errno_in = os.pipe()
    root = os.fork()
    if root == 0:
        os.close(gate_in)
        _become_command(spec, gate_out, errno_in)
    try:
        # A reader of the command's pipes must see their end as soon as the tree is gone.
        for fd in (0, 1, 2, gate_out, errno_in, *spec["pass_fds"], *spec["namespaces"]):
            os.close(fd)
        _send(control, root)
        _supervise(control, root, gate_in, errno_out)
    finally:
        _send(control, _kill_tree(root))


def _become_command(spec: dict[str, Any], gate: int, errno_pipe: int) -> NoReturn:
    try:
        os.setpgid(0, 0)
        _enter(spec["namespaces"])
        _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
        for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        if os.read(gate, 1):
            os.execvpe(spec["argv"][0], spec["argv"], spec["env"])
    except OSError as error:
        _send(errno_pipe, error.errno or 0)
    finally:
        os._exit(127)


def _enter(namespaces: list[int]) -> None:
    held = _permitted_capabilities() if namespaces else 0
    for fd in namespaces:
        if _libc.setns(fd, 0) != 0:
            raise OSError(ctypes.get_errno(), "setns")
        os.close(fd)
    if namespaces and (gained := _permitted_capabilities() & ~held):
        # A user namespace grants every capability, and an exec as uid 0 would keep them.
        for capability in range(gained.bit_length()):
            if gained >> capability & 1:
                _libc.prctl(_PR_CAPBSET_DROP, capability, 0, 0, 0)


def _permitted_capabilities() -> int:
    with open("/proc/self/status", "rb") as status:
        return next(int(line.split()[1], 16) for line in status if line.startswith(b"CapPrm:"))


def _supervise(control: int, root: int, gate: int, errno_pipe: int) -> None:
    """Return when the command has exited, still unreaped, or when the owner has let go."""
    woken, wake = os.pipe2(os.O_NONBLOCK)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    poll = select.poll()
    poll.register(control, select.POLLIN)
    poll.register(woken, select.POLLIN)
    while not _reap_orphans(root):
        for fd, _ in poll.poll():
            orders = os.read(fd, 256)
            if fd == woken:
                if set(orders) != {signal.SIGCHLD}:
                    return
            elif not orders:
                return
            else:
                _obey(orders, control, root, gate, errno_pipe)


def _obey(orders: bytes, control: int, root: int, gate: int, errno_pipe: int) -> None:
    for order in orders:
        if order == RELEASE:
            try:  # noqa: SIM105 - contextlib is slow to import
                os.write(gate, b"!")
            except BrokenPipeError:
                pass  # it failed before the exec, and its errno says why
            _send(control, int.from_bytes(os.read(errno_pipe, NUMBER_BYTES), "little"))
        elif order >= GROUP:
            _signal(-root, order - GROUP)
        else:
            _signal(root, order)


def _reap_orphans(root: int) -> bool:
    """Whether the command has exited. It stays a zombie, which keeps its group's id its own."""
    while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        if ended.si_pid == root:
            return True
        os.waitpid(ended.si_pid, 0)
    return False


def _kill_tree(root: int) -> int:
    """Each death hands us the next generation, until there is none. Returns the command's return code."""
    _signal(-root, signal.SIGKILL)
    returncode = -signal.SIGKILL
    while True:
        try:
            pid, status = os.waitpid(-1, os.WNOHANG)
            if pid == 0:
                for child in _children():
                    _signal(child, signal.SIGKILL)
                pid, status = os.waitpid(-1, 0)
        except ChildProcessError:
            return returncode
        if pid == root:
            returncode = os.waitstatus_to_exitcode(status)


def _children() -> list[int]:
    children = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as stat:
                parent = stat.read().rpartition(b")")[2].split()[1]
        except (OSError, IndexError):
            continue  # it ended meanwhile
        if int(parent) == os.getpid():
            children.append(int(name))
    return children


def _signal(pid: int, number: int) -> None:
    try:  # noqa: SIM105
        os.kill(pid, number)
    except (ProcessLookupError, PermissionError):
        pass


def _send(fd: int, number: int) -> None:
    try:  # noqa: SIM105
        os.write(fd, number.to_bytes(NUMBER_BYTES, "little", signed=True))
    except OSError:
        pass  # the owner is gone; the tree is still ours to end


def become(namespaces: list[int], argv: list[str]) -> NoReturn:
    """With no keeper: this process enters the namespaces and turns into the command, terminal and all."""
    with open("/proc/self/environ", "rb") as block:  # Python may have added to its own copy
        env = dict(entry.split(b"=", 1) for entry in block.read().split(b"\0") if b"=" in entry)
    _enter(namespaces)
    _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(argv[0], argv, env)
    except OSError as error:
        print(f"tracerig: cannot run {argv[0]}: {error.strerror}.", file=sys.stderr)
        sys.exit(127 if isinstance(error, FileNotFoundError) else 126)


if __name__ == "__main__" and sys.argv[2:]:
    become([*map(int, sys.argv[1].split())], sys.argv[2:])
elif __name__ == "__main__":
    main(int(sys.argv[1]))
    os._exit(0)
