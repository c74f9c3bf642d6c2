"""Starting this package's two scripts, the keeper and the holder."""

import socket
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any


def entering(namespaces: Iterable[int]) -> list[str]:
    """What goes before a command to run it in a network's namespaces, whose descriptors it must inherit."""
    return [*_script("_keeper.py"), " ".join(map(str, namespaces))]


def _script(name: str) -> list[str]:
    return [sys.executable, "-I", "-S", str(Path(__file__).with_name(name))]


def start_helper(
    name: str, pass_fds: Iterable[int] = (), **options: Any
) -> tuple[subprocess.Popen[bytes], socket.socket]:
    """The script, and its control socket. It has its own session, so Ctrl-C reaches only the owner."""
    ours, theirs = socket.socketpair()
    for end in (ours, theirs):
        end.setblocking(True)  # whatever `socket.setdefaulttimeout` says
    with theirs:
        try:
            process = subprocess.Popen(
                [*_script(name), str(theirs.fileno())],
                pass_fds=(theirs.fileno(), *pass_fds),
                start_new_session=True,
                **options,
            )
        except BaseException:
            ours.close()
            raise
    return process, ours
