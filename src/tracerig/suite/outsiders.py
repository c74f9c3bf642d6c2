"""The processes of a run that the tracer does not follow: the bystander and the companions."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

from tracerig.atomic import write_whole
from tracerig.errors import TracerigError
from tracerig.process import Network, OutOfTime, Spool, Tree
from tracerig.suite.blame import quote
from tracerig.suite.client import Client
from tracerig.suite.draw import Draw

_BYSTANDER_LOG = "bystander.log"
_COMPANION_LOG = "companion.log"


class _Started(NamedTuple):
    log: str
    tree: Tree
    # Its standard output comes first.
    spools: Sequence[Spool]


class Outsiders:
    """What they print tells of the truth, so it becomes files in `folder` only when the block ends."""

    def __init__(self, folder: Path, network: Network, drawn: Draw) -> None:
        self._folder, self._network, self._drawn = folder, network, drawn
        self._started: list[_Started] = []

    def start_bystander(self, client: Client) -> Tree:
        return self._start(_BYSTANDER_LOG, client, client.command, subprocess.STDOUT).tree

    def start_companion(self, client: Client, seconds: float) -> None:
        """Returns once it has printed a line."""
        started = self._start(_COMPANION_LOG, client, client.companion, subprocess.PIPE)
        if not started.spools[0].wait_for_line(seconds):
            cause = f"the case's companion did not become ready within {seconds:g} s:"
            raise OutOfTime(cause, self._last_words(_COMPANION_LOG))
        if not started.spools[0].so_far():
            raise TracerigError(
                "the case's companion did not become ready:", self._last_words(_COMPANION_LOG)
            )

    def bystander_failure(self, exit_code: int | None) -> TracerigError:
        return TracerigError(f"the bystander exited {exit_code}:", self._last_words(_BYSTANDER_LOG))

    def stop(self) -> None:
        for each in self._started:
            each.tree.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for log in {each.log for each in self._started}:
            write_whole(self._folder / log, self._output(log))

    def _start(self, log: str, client: Client, command: Sequence[str], stderr: int) -> _Started:
        tree = Tree(
            command,
            env=client.env,
            cwd=client.work,
            network=self._network,
            stdout=subprocess.PIPE,
            stderr=stderr,
        )
        spools = [Spool(os.dup(pipe.fileno())) for pipe in (tree.stdout, tree.stderr) if pipe]
        self._started.append(started := _Started(log, tree, spools))
        return started

    def _output(self, log: str) -> bytes:
        self.stop()
        return b"".join(spool.whole() for each in self._started if each.log == log for spool in each.spools)

    def _last_words(self, log: str) -> str:
        return quote(self._output(log), self._drawn)
