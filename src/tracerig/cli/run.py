"""Run one task on an Agent Client Protocol agent, in one fresh process and session.

Standard output is one JSON line: version, taskId, status, and stopReason or error. By default the agent
may do anything that you may, without asking: see --permission-mode.
"""

import contextlib
import os
import sys
from collections.abc import Sequence

from tracerig.agents.acp.result import Ended, Result
from tracerig.agents.acp.signals import Signals


def main(argv: Sequence[str]) -> int:
    _fill_standard_descriptors()
    signals = Signals()
    # Only now, so that a signal during these imports still ends in a result.
    import threading

    from tracerig.agents.acp.background import say, write_all
    from tracerig.agents.acp.runner import run_task
    from tracerig.cli._run_flags import parse

    try:
        result: Result = run_task(parse(argv, os.environ, __doc__), signals)
    except Ended as ended:
        result = ended.result
    if result.explanation:
        say(result.explanation)
    code = result.exit_code
    try:
        write_all(1, result.line())
    except OSError as error:
        say(f"cannot write the result, {result.status}, to standard output: {error.strerror}.")
        code = 1
    if threading.active_count() > 1:
        os._exit(code)  # a thread that was left behind may be inside native code, which a shutdown can crash
    return code


def _fill_standard_descriptors() -> None:
    """Or else a pipe would take the place of a closed one. Reading or writing these still fails."""
    for stream, mode in ((sys.stdin, os.O_WRONLY), (sys.stdout, os.O_RDONLY), (sys.stderr, os.O_RDONLY)):
        if stream is None:
            with contextlib.suppress(OSError):
                os.open(os.devnull, mode)
