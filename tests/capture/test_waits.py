"""An ignored signal wakes a traced thread. Its call must go on as if nothing had come."""

import ast

import pytest

from tests.capture.helpers import python, trace

# `outcome(call)` makes a libc call while a child signals every 50 ms, and prints how it went.
PRELUDE = """
import ctypes, errno, select, signal, struct, time
libc = ctypes.CDLL(None, use_errno=True)
here, there = socket.socketpair()
poll, into = select.epoll(), ctypes.create_string_buffer(4096)
poll.register(here, select.EPOLLIN)
second = struct.pack("ll", 1, 0)
signal.signal(signal.SIGUSR1, signal.SIG_IGN)
signal.signal(signal.SIGUSR2, lambda *_: None)

def outcome(call, *numbers, then=lambda: None):
    parent = os.getpid()
    if not (child := os.fork()):
        for number in numbers:
            while open(f"/proc/{parent}/stat").read().split()[2] != "S":
                os.sched_yield()
            time.sleep(0.05)
            if number == "late":
                time.sleep(0.6)
            else:
                os.kill(parent, number)
        then()
        os._exit(0)
    began = time.monotonic()
    result = call()
    print([result if result >= 0 else errno.errorcode[ctypes.get_errno()], time.monotonic() - began])
    if len(numbers) > 9:
        os.kill(child, signal.SIGKILL)
"""
WAITS = {
    "epoll_wait": ("libc.epoll_wait(poll.fileno(), into, 1, 1000)", 0),
    "epoll_pwait": ("libc.epoll_pwait(poll.fileno(), into, 1, 1000, None)", 0),
    "sigtimedwait": ("libc.sigtimedwait(struct.pack('16Q', 1 << 13, *[0] * 15), None, second)", "EAGAIN"),
    "read": (
        "here.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, second) or libc.read(here.fileno(), into, 9)",
        "EAGAIN",
    ),
}


def outcome(capfd, source):
    assert trace(python(PRELUDE + source)).returncode == 0
    return ast.literal_eval(capfd.readouterr().out)


@pytest.mark.parametrize("name", WAITS)
def test_a_wait_times_out_among_ignored_signals(capfd, name):
    """The signals go on for longer than the limit, so a wait that began anew at each would outlast them."""
    call, expected = WAITS[name]
    signals = "*[signal.SIGWINCH, signal.SIGUSR1, signal.SIGCHLD, signal.SIGCONT] * 200"
    result, seconds = outcome(capfd, f"outcome(lambda: {call}, {signals})")
    assert result == expected
    assert 1 <= seconds < 30


def test_a_wait_is_resumed_for_the_rest_of_its_time(capfd):
    """It has timed out before the child, which wakes it late, has waited for as long again."""
    ready = "then=lambda: (time.sleep(0.9), there.send(b'x'))"
    source = f"outcome(lambda: {WAITS['epoll_wait'][0]}, 'late', signal.SIGWINCH, {ready})"
    assert outcome(capfd, source)[0] == 0


@pytest.mark.parametrize("name", WAITS)
def test_a_signal_with_a_handler_still_interrupts(capfd, name):
    call = WAITS[name][0].replace("1000", "60000").replace("second", "struct.pack('ll', 60, 0)")
    assert outcome(capfd, f"outcome(lambda: {call}, signal.SIGWINCH, signal.SIGUSR2)")[0] == "EINTR"


def test_an_event_ends_a_resumed_wait(capfd):
    call = "libc.epoll_wait(poll.fileno(), into, 1, -1)"
    source = f"outcome(lambda: {call}, signal.SIGWINCH, then=lambda: there.send(b'x'))"
    assert outcome(capfd, source)[0] == 1


def test_a_long_write_is_not_cut_short(capfd):
    source = """
data = os.urandom(3_000_000)
def read_all():
    there.send(b"same" if there.recv(len(data), socket.MSG_WAITALL) == data else b"other")
outcome(lambda: libc.write(here.fileno(), data, len(data)), signal.SIGWINCH, signal.SIGUSR1, then=read_all)
here.shutdown(socket.SHUT_WR)
assert here.recv(9) == b"same"
"""
    assert outcome(capfd, source)[0] == 3_000_000


def test_a_handler_after_an_ignored_signal_sees_what_was_written(capfd):
    source = """
data = os.urandom(3_000_000)
outcome(lambda: libc.write(here.fileno(), data, len(data)), signal.SIGWINCH, signal.SIGUSR2)
"""
    assert 0 < outcome(capfd, source)[0] < 3_000_000


def test_a_read_that_waits_for_all_gets_all(capfd):
    call = "there.send(b'ab') and libc.recv(here.fileno(), into, 4, socket.MSG_WAITALL)"
    source = f"outcome(lambda: {call}, signal.SIGWINCH, then=lambda: there.send(b'cd'))"
    source += "; assert into.value == b'abcd'"
    assert outcome(capfd, source)[0] == 4
