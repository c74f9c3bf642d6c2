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
    return _users_folder("TRACERIG_CACHE", "cache", "the cache")


def swarm_root() -> Path:
    """The state of background agents, unless a command names another folder."""
    return _users_folder("TRACERIG_SWARM_ROOT", "state", "the swarm", "swarm")


def _users_folder(setting: str, kind: str, purpose: str, *below: str) -> Path:
    if chosen := os.environ.get(setting):
        return Path(chosen).absolute()
    import platformdirs  # not on the start-up path of every command

    try:
        folder = Path(getattr(platformdirs, f"user_{kind}_dir")("tracerig"), *below)
    except RuntimeError:
        folder = Path("~")
    # Older releases of platformdirs leave the `~` as it is.
    if folder.parts[0] == "~":
        raise InputError(
            f"user {os.getuid()} has no home folder, so there is no place for {purpose}.",
            f"Set {setting} or HOME to a folder that it can write.",
        )
    return folder
