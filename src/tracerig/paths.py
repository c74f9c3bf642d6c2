"""Where tracerig finds what it ships, and where it keeps what it makes."""

import os
from pathlib import Path

from tracerig.errors import InputError


def shipped() -> Path:
    """The folder that holds cases/, workloads/ and locators/: inside the wheel, or the checkout."""
    package = Path(__file__).resolve().parent
    return package / "shipped" if (package / "shipped").is_dir() else package.parent.parent


def cache_dir() -> Path:
    """Builds, toolchains and probe plans. It may not exist yet, and is safe to delete."""
    return _users_folder("TRACERIG_CACHE", "XDG_CACHE_HOME", "~/.cache", "the cache")


def swarm_root() -> Path:
    """The state of background agents, unless a command names another folder."""
    return _users_folder("TRACERIG_SWARM_ROOT", "XDG_STATE_HOME", "~/.local/state", "the swarm", "swarm")


def _users_folder(setting: str, xdg: str, usual: str, purpose: str, *below: str) -> Path:
    if chosen := os.environ.get(setting):
        return Path(chosen).absolute()
    base = os.environ.get(xdg, "")
    # The XDG specification has a relative path ignored. With no home, the `~` stays.
    folder = Path(base if os.path.isabs(base) else os.path.expanduser(usual), "tracerig", *below)
    if folder.parts[0] == "~":
        raise InputError(
            f"user {os.getuid()} has no home folder, so there is no place for {purpose}.",
            f"Set {setting} or HOME to a folder that it can write.",
        )
    return folder
