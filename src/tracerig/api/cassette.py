"""When a test records and when it replays."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NoReturn

from tracerig.api.recording import record
from tracerig.api.replaying import replay
from tracerig.atomic import write_whole
from tracerig.model.tape import written
from tracerig.recorder.taping import tape_of
from tracerig.tracefile.reader import Trace, open_trace


class Cassette:
    def __init__(
        self,
        file: Path,
        mode: str,
        folder: Path,
        fail: Callable[[str], NoReturn],
        *,
        ignore: Sequence[str] = (),
        ignore_fields: Sequence[str] = (),
    ) -> None:
        self.file = file
        # Whether the last `run` was a replay.
        self.replayed = False
        self._mode, self._folder, self._fail = mode, folder, fail
        self._ignore, self._ignore_fields = ignore, ignore_fields
        self._runs = 0

    def run(
        self,
        argv: Sequence[str | os.PathLike[str]],
        *,
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
    ) -> Trace:
        """The trace of this run, recorded or replayed. A test's second command has a file of its own."""
        self._runs += 1
        file = self.file.with_stem(f"{self.file.stem}.{self._runs}") if self._runs > 1 else self.file
        output = self._folder / f"{self._runs}.db"
        if self._mode == "none" and not file.exists():
            self._fail(f"there is no recording {file}. Make it with --tracerig-record=once.")
        self.replayed = self._mode != "all" and file.exists()
        if self.replayed:
            done = replay(
                file,
                argv,
                strict=True,
                output=output,
                env=env,
                cwd=cwd,
                ignore=self._ignore,
                ignore_fields=self._ignore_fields,
                warn=lambda warning: warnings.warn(warning, stacklevel=4),
            )
            if not output.exists():
                self._fail(f"the command could not be started, and exited {done.returncode}.")
            if not done.differences:
                return open_trace(output)
            if self._mode != "new_episodes":
                mend = "If that is meant, record it again with --tracerig-record=new_episodes."
                self._fail("\n  ".join([f"the run differs from {file}:", *done.differences, mend]))
        self.replayed = False
        trace = record(argv, output=output, env=env, cwd=cwd, keep="model")
        tape = tape_of(trace, to_save=True)
        # Such a file would pass for a recording from then on.
        if not any(call.reply.status and call.reply.status not in (401, 403) for call in tape.calls):
            self._fail(
                f"no model answered the command, so {file} was not written. Check its key and its network."
            )
        file.parent.mkdir(parents=True, exist_ok=True)
        write_whole(file, written(tape))
        return trace
