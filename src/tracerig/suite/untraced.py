"""No tracer at all: the control that shows what a workload does by itself."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from tracerig.model.evidence import Evidence
from tracerig.process import Tree
from tracerig.tracers import Session, Stage


class _Untraced:
    def __init__(self, stage: Stage) -> None:
        self._network = stage.network
        self.replacements: Mapping[str, str] = {}

    def probe(self, binary: Path) -> None:
        return None

    def launch(
        self, argv: Sequence[str], *, env: Mapping[str, str], cwd: Path, stdout: IO[bytes], stderr: IO[bytes]
    ) -> Tree:
        return Tree(argv, env=env, cwd=cwd, network=self._network, stdout=stdout, stderr=stderr)

    def collect(self) -> Evidence:
        return Evidence(version=1)


def untraced(stage: Stage) -> contextlib.AbstractContextManager[Session]:
    return contextlib.nullcontext(_Untraced(stage))
