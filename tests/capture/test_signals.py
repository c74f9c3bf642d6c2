"""The command must not be able to tell from its signals or terminal that it is traced."""

import os
import pty
import select
import signal
import subprocess
from contextlib import contextmanager

import psutil
import pytest

from tests.capture.helpers import ENVIRONMENT, await_state, python, tracer

# Prints each signal that it gets, until SIGUSR2.
LISTENER = """
    import signal
    ends = os.pipe2(os.O_NONBLOCK)
    os.set_blocking(ends[0], True)
    signal.set_wakeup_fd(ends[1])
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR2):
        signal.signal(number, lambda *_: None)
    print("ready", flush=True)
    while (number := os.read(ends[0], 1)[0]) != signal.SIGUSR2:
        print(signal.Signals(number).name, flush=True)
"""


@contextmanager
def running(argv, **options):
    with subprocess.Popen(
        argv,
        env=os.environ | ENVIRONMENT,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        **options,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


class Terminal:
    """A real pty, with `argv` as its session's leader."""

    def __init__(self, argv):
        self.master, slave = pty.openpty()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
        environment = os.environ | ENVIRONMENT | {"PS1": "prompt>", "ENV": ""}
        self.process = subprocess.Popen(["setsid", "--ctty", *argv], env=environment, **streams)
        os.close(slave)
        self.unread = b""

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        os.close(self.master)
        self.process.kill()
        self.process.wait()

    def type(self, keys):
        os.write(self.master, keys.encode())

    def expect(self, text):
        """Returns what came before it."""
        while text.encode() not in self.unread:
            assert select.select([self.master], [], [], 60)[0], self.unread
            self.unread += os.read(self.master, 4096)
        before, _, self.unread = self.unread.partition(text.encode())
        return before.decode()


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_to_the_tracer_or_its_group_arrives_once(send):
    with running(tracer(python(LISTENER))) as process:
        assert process.stdout.readline() == "ready\n"
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            send(process.pid, number)
            assert process.stdout.readline() == f"{number.name}\n"
        process.send_signal(signal.SIGUSR2)
        assert (process.stdout.read(), process.wait()) == ("", 0)


def test_a_group_signal_that_the_command_has_already_taken_is_not_repeated():
    with running(tracer(python(LISTENER))) as process:
        assert process.stdout.readline() == "ready\n"
        [command] = psutil.Process(process.pid).children()
        await_state(command.pid, psutil.STATUS_SLEEPING)
        process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
        os.killpg(process.pid, signal.SIGHUP)
        await_state(command.pid, psutil.STATUS_TRACING_STOP)
        process.send_signal(signal.SIGCONT)
        assert process.stdout.readline() == "SIGHUP\n"
        process.send_signal(signal.SIGUSR2)
        assert (process.stdout.read(), process.wait()) == ("", 0)


def test_ctrl_c_arrives_once():
    with Terminal(tracer(python(LISTENER))) as terminal:
        terminal.expect("ready")
        terminal.type("\x03")
        terminal.expect("SIGINT")
        terminal.process.send_signal(signal.SIGUSR2)
        assert "SIGINT" not in terminal.expect("'returncode': 0")


@pytest.mark.parametrize(
    "preamble",
    [
        "",
        """
def suspend(number, frame):
    os.write(1, b"tidying up")
    signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
signal.signal(signal.SIGTSTP, suspend)
""",
    ],
    ids=["default", "handled"],
)
def test_ctrl_z_stops_the_job_and_fg_resumes_it(tmp_path, preamble):
    program = tmp_path / "program.py"
    program.write_text(
        f"import os, signal\n{preamble}\nprint('ready', os.isatty(0), os.getpid())\nprint(input().upper())\n"
    )
    with Terminal(["sh", "-i"]) as terminal:
        terminal.expect("prompt>")
        terminal.type(" ".join(tracer([python("")[0], program])) + "\n")
        terminal.expect("ready True")
        # Python would put off the handler of a signal that came just before its read.
        await_state(int(terminal.expect("\n")), psutil.STATUS_SLEEPING)
        terminal.type("\x1a")
        assert ("tidying up" in terminal.expect("Stopped")) == bool(preamble)
        terminal.expect("prompt>")
        terminal.type("fg\nresumed\n")
        terminal.expect("RESUMED")
        terminal.expect("'returncode': 0")


@pytest.mark.parametrize(
    "stop", ["os.kill(os.getpid(), signal.SIGSTOP)", "signal.raise_signal(signal.SIGSTOP)"]
)
def test_a_command_that_stops_itself_gives_the_prompt_back(tmp_path, stop):
    program = tmp_path / "program.py"
    program.write_text(f"import os, signal\n{stop}\nprint(input().upper())\n")
    with Terminal(["sh", "-i"]) as terminal:
        terminal.expect("prompt>")
        terminal.type(" ".join(tracer([python("")[0], program])) + "\n")
        terminal.expect("Stopped")
        terminal.expect("prompt>")
        terminal.type("fg\nresumed\n")
        terminal.expect("RESUMED")
        terminal.expect("'returncode': 0")


def test_a_command_stopped_alone_can_be_continued_alone():
    script = "(while sleep 0.1 && kill -CONT $$; do :; done) & kill -STOP $$; echo on"
    with running(tracer(["sh", "-c", script]), stderr=subprocess.DEVNULL) as process:
        assert (process.stdout.read(), process.wait()) == ("on\n", 0)


def test_killing_the_tracer_kills_the_tree():
    script = "setsid sleep 600 & sh -c 'kill -STOP $$' & echo ready; wait"
    with running(tracer(["sh", "-c", script])) as process:
        assert process.stdout.readline() == "ready\n"
        process.kill()
        # The pipe ends only when every process that holds it has.
        assert process.stdout.read() == ""


def test_masks_dispositions_and_descriptors_are_inherited():
    def prepare():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1, signal.SIGTRAP])

    sanitizer = {
        name: os.environ[name]
        for name in ("LD_PRELOAD", "ASAN_OPTIONS", "TRACERIG_ENGINE")
        if name in os.environ
    }
    with open(os.devnull) as extra:
        options = {
            "preexec_fn": prepare,
            "pass_fds": [extra.fileno()],
            "stdout": subprocess.PIPE,
            "check": True,
        }
        commands = [["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"], ["ls", "/proc/self/fd"]]
        for command in commands:
            untraced = subprocess.run(command, env=ENVIRONMENT, **options).stdout
            assert subprocess.run(tracer(command), env=ENVIRONMENT | sanitizer, **options).stdout == untraced


@pytest.mark.parametrize("name", ["ALRM", "PIPE", "XCPU", "SEGV", "ABRT", "PROF", "IO", "RTMIN", "RTMIN+7"])
def test_a_signal_that_the_command_sends_to_its_group_spares_the_tracer(name):
    script = f"trap 'echo once' {name}; kill -s {name} 0; sleep 0.1"
    with running(tracer(["bash", "-c", script]), stderr=subprocess.DEVNULL) as process:
        assert (process.stdout.read(), process.wait()) == ("once\n", 0)


def test_any_signal_to_the_tracer_goes_on_to_the_command():
    with running(tracer(python(LISTENER.replace("SIGHUP", "SIGALRM")))) as process:
        assert process.stdout.readline() == "ready\n"
        process.send_signal(signal.SIGALRM)
        assert process.stdout.readline() == "SIGALRM\n"
