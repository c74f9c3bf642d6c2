"""Runs a command under the capture engine, and records it."""

import os
import re
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple, Protocol

from tracerig import __version__
from tracerig.recorder.capture import Capture, Files, events
from tracerig.recorder.masking import Secrets, mask_arguments, mask_text, secrets_of
from tracerig.recorder.probes import plans_for, watch
from tracerig.tracefile.kinds import KINDS
from tracerig.tracefile.records import Run
from tracerig.tracefile.writer import Writer, refuse_unless_free

# The code of the note about a program that tracing changes.
CHANGED = "program-changed"
# How long the engine's thread, with the tree stopped behind it, may wait for the GIL.
_SWITCH_SECONDS = 0.001
_KEY_NAME = re.compile(r"[A-Z0-9_]*(API_?KEY|AUTH_TOKEN)(_\d+)?")
_READS = ("file.read", "file.bulk_read")
_UNSOUGHT = {"all": (), "changes": _READS, "none": (*_READS, "file.write", "file.modify")}


class Ending(NamedTuple):
    # The command's, as in subprocess: negative for a signal.
    returncode: int
    # Why the trace could not be written to its end, or None.
    write_failure: str | None
    # The tracer's pid if it is still at work, because the command left something running. Otherwise 0.
    serving: int = 0


class StandIn(Protocol):
    """A process that waits for the command in the tracer's place."""

    pid: int

    def launched(self, root: int) -> None: ...

    def ended(self, ending: Ending) -> None: ...


def record(
    argv: Sequence[str],
    output: Path,
    name: str | None,
    env: Mapping[str, str],
    *,
    model_only: bool = False,
    files: Files = "changes",
    stand_in: StandIn | None = None,
    warn: Callable[[str], None] | None = None,
) -> Ending:
    """Run `argv` with this process's stdio, and write its trace to `output`.

    `warn` is told at once of a program that does not work as it would untraced.
    """
    secrets = secrets_of(os.environb | {os.fsencode(key): os.fsencode(value) for key, value in env.items()})
    run = Run(
        id=os.urandom(16).hex(),
        name=mask_text(name or os.path.basename(argv[0]), secrets),
        command=mask_arguments([os.fsencode(argument) for argument in argv], secrets),
        tracer_version=__version__,
        start_ns=time.time_ns(),
        captured=(
            "model-rows" if model_only else "rows",
            *(kind for kind in KINDS if kind not in _UNSOUGHT[files]),
        ),
        folder=_place(".", secrets),
        home=_place(env.get("HOME"), secrets),
        scratch=_place(env.get("TMPDIR"), secrets),
        replayed=env.get("TRACERIG_REPLAY") == "1",
        key_names=tuple(sorted(name for name, value in env.items() if value and _KEY_NAME.fullmatch(name))),
    )
    _reserve_closed_streams()
    refuse_unless_free(output)
    sys.setswitchinterval(_SWITCH_SECONDS)
    with ExitStack() as written, ExitStack() as running:
        capture = Capture(
            argv,
            lambda path, _: plans_for(path),
            env,
            watch,
            hold=True,
            model_only=model_only,
            files=files,
            stand_in=stand_in.pid if stand_in else 0,
        )
        running.enter_context(capture)
        # Only now, so that a command that cannot start does not cost the trace that is already there.
        writer = written.enter_context(closing(Writer(output, run)))
        if stand_in:
            stand_in.launched(capture.pid)
        capture.head_start()
        from tracerig.recorder.recording import Recording  # the command need not wait for this

        recording = Recording(writer, secrets, model_only=model_only)
        for batch in capture:
            recording.add(capture.after_hooks(batch))
            for event in batch:
                if warn and isinstance(event, events.Diagnostic) and event.code == CHANGED:
                    warn(mask_text(event.message, secrets))
            if stand_in and capture.survivors:
                recording.count()
                writer.finish(None, capture.returncode)
                stand_in.ended(Ending(capture.returncode, writer.failure, os.getpid()))
                stand_in = None
        running.close()
        recording.end(time.time_ns())
        writer.finish(time.time_ns(), capture.returncode)
    return Ending(capture.returncode, writer.failure)


def _place(folder: str | None, secrets: Secrets) -> str | None:
    try:
        real = os.fsencode(os.path.realpath(folder)) if folder else None
    except OSError:  # the working folder has been removed
        return None
    return (real and secrets.known.mask(real).decode(errors="backslashreplace")) or None


def _reserve_closed_streams() -> None:
    """Otherwise SQLite fills those numbers with descriptors that the command would inherit."""
    while (descriptor := os.open(os.devnull, os.O_RDWR | os.O_CLOEXEC)) <= 2:
        pass
    os.close(descriptor)
