"""`tracerig.record`. The engine takes over a process's signals, so it gets a process of its own."""

import contextlib
import marshal
import os
import shutil
import socket
import subprocess
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from tracerig import errors
from tracerig.errors import InputError, TracerigError
from tracerig.process import python_module, require_startable
from tracerig.tracefile.reader import Trace, open_trace

# A terminal's Ctrl-C has reached the command too, which may be about to end by itself.
_OWN_ACCORD_SECONDS = 1
_SIGTERM_SECONDS = 5


def record(
    argv: Sequence[str | os.PathLike[str]],
    *,
    output: str | os.PathLike[str] | None = None,
    env: Mapping[str, str] | None = None,
    cwd: str | os.PathLike[str] | None = None,
    keep: Literal["all", "model"] = "all",
    files: Literal["none", "changes", "all"] = "changes",
) -> Trace:
    """Run a command under the built-in tracer, as `subprocess.run` would, and open its trace.

    Its exit status is `trace.run.returncode`. With no `output`, the file lasts as long as the `Trace`.
    Raises `TracerigError` if the command cannot be started or traced.
    """
    if isinstance(argv, str | bytes | os.PathLike):
        raise InputError("a command is a list of words.", 'Write ["sh", "-c", LINE] for a line of shell.')
    if keep not in ("all", "model"):
        raise InputError(f"keep is {keep!r}.", 'Give "all" or "model".')
    if files not in ("none", "changes", "all"):
        raise InputError(f"files is {files!r}.", 'Give "none", "changes" or "all".')
    words, variables = [os.fsdecode(word) for word in argv], dict(os.environ if env is None else env)
    require_startable(words, variables)
    with contextlib.ExitStack() as temporary:
        if output is None:
            folder = tempfile.mkdtemp(prefix="tracerig-")
            temporary.callback(shutil.rmtree, folder, ignore_errors=True)
            output = Path(folder, "trace.db")
        file = Path(output).absolute()
        _run_tracer(
            {
                "argv": [os.fsencode(word) for word in words],
                "env": {os.fsencode(name): os.fsencode(value) for name, value in variables.items()},
                "cwd": None if cwd is None else os.fsencode(cwd),
                "keep": keep,
                "files": files,
                "output": os.fsencode(file),
            }
        )
        trace = open_trace(file)
        weakref.finalize(trace, temporary.pop_all().close)
    return trace


def _run_tracer(order: dict[str, object]) -> None:
    """The order goes over a socket, so that the command's variables do not act on the tracer's Python."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.setblocking(True)  # whatever `socket.setdefaulttimeout` says
        theirs.setblocking(True)
        argv = [*python_module("tracerig.api._tracer"), str(theirs.fileno())]
        tracer = subprocess.Popen(argv, pass_fds=[theirs.fileno()])
        theirs.close()
        answer = b""
        try:
            with contextlib.suppress(ConnectionError), ours.makefile("rb") as answers:
                ours.sendall(marshal.dumps(order), socket.MSG_NOSIGNAL)
                answer = answers.read()
            tracer.wait()
        finally:
            _end(tracer)
    if not answer:
        how = f"signal {-tracer.returncode}" if tracer.returncode < 0 else f"status {tracer.returncode}"
        raise TracerigError(f"the tracer ended early, with {how}.", "See standard error for what it said.")
    if refusal := marshal.loads(answer):
        kind, cause, next_step = refusal
        raise getattr(errors, kind)(cause, next_step)


def _end(tracer: subprocess.Popen[bytes]) -> None:
    """The tracer passes SIGTERM on to the command, and its own death kills the whole tree."""
    try:
        with contextlib.suppress(subprocess.TimeoutExpired):
            tracer.wait(_OWN_ACCORD_SECONDS)
        tracer.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            tracer.wait(_SIGTERM_SECONDS)
    finally:
        tracer.kill()
        tracer.wait()
