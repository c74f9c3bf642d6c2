"""Running the commands of a build, with a log, progress, and no process left behind."""

import os
import shlex
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from tracerig.errors import BuildError, InputError
from tracerig.process import Network, Tree, complete

Progress = Callable[[str], None]
Argv = Sequence[str | Path]

_REPORT_SECONDS = 10
_ANSWER_SECONDS = 120
_TAIL_LINES = 15


class Job:
    """The making of one cache entry, in `folder`. All output goes to `log`."""

    def __init__(self, title: str, folder: Path, log: Path, progress: Progress) -> None:
        self.folder = folder
        self._title = title
        self._log = log
        self._progress = progress
        self._began = time.monotonic()
        log.write_bytes(b"")

    def run(
        self,
        argv: Argv,
        *,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        network: Network | None = None,
    ) -> None:
        # A compiler that is killed cannot remove its own temporary files.
        with tempfile.TemporaryDirectory(prefix="tracerig-") as scratch, self._log.open("ab", 0) as log:
            env = {**(os.environ if env is None else env), "TMPDIR": scratch}
            log.write(os.fsencode(f"$ {shlex.join(map(str, argv))}\n"))
            try:
                with Tree(
                    argv, env=env, cwd=cwd or self.folder, network=network, stdout=log, stderr=log
                ) as tree:
                    code = self._wait(tree)
            except InputError as error:
                raise self.failure(error.cause) from error
        if code:
            ending = f"exited with {code}" if code > 0 else f"was killed by signal {-code}"
            raise self.failure(f"{Path(argv[0]).name} {ending}.")

    def failure(self, cause: str) -> BuildError:
        lines = self._log.read_text("utf-8", errors="replace").splitlines()
        tail = "".join(f"\n  {line[:300]}" for line in lines[-_TAIL_LINES:])
        return BuildError(f"{self._title} failed: {cause}{tail}", f"The whole log is {self._log}.")

    def _wait(self, tree: Tree) -> int:
        while True:
            try:
                return tree.wait(_REPORT_SECONDS)
            except subprocess.TimeoutExpired:
                self._progress(f"still {self._title} ({time.monotonic() - self._began:.0f} s)")


class NoAnswer(Exception):
    """A command that was asked something did not start, failed or hung. The text says which."""


def ask(
    argv: Argv, *, env: Mapping[str, str] | None = None, cwd: Path = Path("/"), network: Network | None = None
) -> str:
    """What a short command prints. The default folder has no project's settings for it to pick up."""
    try:
        done = complete(argv, timeout=_ANSWER_SECONDS, env=env, cwd=cwd, network=network)
    except InputError as error:
        raise NoAnswer(error.cause.rstrip(".")) from error
    except subprocess.TimeoutExpired as error:
        raise NoAnswer(f"no answer in {_ANSWER_SECONDS} s") from error
    if done.returncode:
        complaint = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise NoAnswer(complaint.rstrip(".") or f"exit status {done.returncode}")
    return os.fsdecode(done.stdout).strip()
