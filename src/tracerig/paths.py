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
    if chosen := os.environ.get("TRACERIG_CACHE"):
        return Path(chosen).absolute()
    import platformdirs  # not on the start-up path of every command

    try:
        folder = platformdirs.user_cache_path("tracerig")
    except RuntimeError:
        folder = Path("~")
    # Older releases of platformdirs leave the `~` as it is.
    if folder.parts[0] == "~":
        raise InputError(
            f"user {os.getuid()} has no home folder, so there is no place for the cache.",
            "Set TRACERIG_CACHE or HOME to a folder that it can write.",
        )
    return folder
