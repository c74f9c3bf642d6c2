"""Running a command to its end, and quoting what it said."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tracerig.process.network import Network
from tracerig.process.tree import Tree, raise_if_aborted


class Completed(NamedTuple):
    returncode: int
    stdout: bytes
    stderr: bytes

    @property
    def complaint(self) -> str:
        return tail(self.stderr or self.stdout)


def complete(
    argv: Sequence[str | os.PathLike[str]],
    *,
    timeout: float,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    network: Network | None = None,
) -> Completed:
    """Like `subprocess.run` with captured output, but no descendant is left, even after a timeout."""
    with (
        tempfile.TemporaryFile() as stdout,
        tempfile.TemporaryFile() as stderr,
        Tree(argv, env=env, cwd=cwd, network=network, stdout=stdout, stderr=stderr) as tree,
    ):
        returncode = tree.wait(timeout)
        raise_if_aborted()
        stdout.seek(0)
        stderr.seek(0)
        return Completed(returncode, stdout.read(), stderr.read())


def tail(output: bytes, lines: int = 8) -> str:
    """The end of a command's output, short enough for an error message."""
    return "\n".join(output[-2000:].decode(errors="replace").strip().splitlines()[-lines:]) or "(no output)"
