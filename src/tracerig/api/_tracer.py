"""The process that `tracerig.record` starts. It reads an order, and answers None or why it could not."""

import ctypes
import gc
import marshal
import os
import select
import signal
import sys
from pathlib import Path
from typing import Any

from tracerig.errors import InputError, TracerigError

_PR_SET_PDEATHSIG = 1


def main(channel: int) -> None:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # the caller's traceback is enough
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    hung_up = select.poll()
    hung_up.register(channel, select.POLLHUP)
    if hung_up.poll(0):
        return  # the caller died before that took effect
    os.set_inheritable(channel, False)
    with open(channel, "rb", closefd=False) as orders:
        order = marshal.load(orders)
    refusal = None
    try:
        _obey(order)
    except TracerigError as error:
        kind = next(each for each in type(error).__mro__ if each.__module__ == TracerigError.__module__)
        refusal = (kind.__name__, error.cause, error.next_step)
    os.write(channel, marshal.dumps(refusal))
    gc.freeze()  # Python's last collections free nothing that matters


def _obey(order: dict[str, Any]) -> None:
    # After SIGINT is settled, as these take a while.
    from tracerig.recorder.capture import LaunchError
    from tracerig.recorder.run import record

    argv = [os.fsdecode(word) for word in order["argv"]]
    env = {os.fsdecode(name): os.fsdecode(value) for name, value in order["env"].items()}
    if order["cwd"] is not None:
        try:
            os.chdir(order["cwd"])
        except OSError as error:
            cause = f"cannot enter {os.fsdecode(order['cwd'])}: {error.strerror}."
            raise InputError(cause, "Give cwd a folder that exists.") from None
    try:
        output = Path(os.fsdecode(order["output"]))
        record(argv, output, None, env, model_only=order["keep"] == "model", files=order["files"])
    except LaunchError as error:
        raise InputError(f"cannot run {error.cause}", error.next_step) from None


if __name__ == "__main__":
    main(int(sys.argv[1]))
