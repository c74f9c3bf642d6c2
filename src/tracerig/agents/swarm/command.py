"""The command line of a child."""

import os
from pathlib import Path

from tracerig.agents.swarm.state import Spec
from tracerig.process import python_module

# MAX_ARG_STRLEN, less the NUL.
_LONGEST_ARGUMENT = (128 << 10) - 1


def fits_argv(task: str) -> bool:
    """Whether a child would take it for its task. The protocol has no `--`."""
    return not task.startswith("-") and "\0" not in task and len(os.fsencode(task)) <= _LONGEST_ARGUMENT


def child_argv(spec: Spec, inbox: str, session: Path, task: str) -> list[str]:
    argv = [*_program(spec), "--swarm-agent", inbox, "--session", str(session), "--cwd", spec.cwd]
    if spec.model:
        argv += ["--model", spec.model]
    if spec.provider:
        argv += ["--provider", spec.provider]
    return [*argv, task] if task else argv


def _program(spec: Spec) -> list[str]:
    if spec.vendor is None:
        return [spec.exe, *spec.args]
    return [
        *python_module("tracerig.agents.swarm.adapter"),
        f"--vendor={spec.vendor}",
        f"--exe={spec.exe}",
        *(f"--arg={argument}" for argument in spec.args),
        *([f"--trace={spec.keep}"] if spec.trace else []),
    ]
