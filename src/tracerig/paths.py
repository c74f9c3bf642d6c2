"""Where tracerig finds what it ships, and where it keeps what it makes."""

import os
from pathlib import Path


def shipped() -> Path:
    """The folder that holds cases/, workloads/ and locators/: inside the wheel, or the checkout."""
    package = Path(__file__).resolve().parent
    return package / "shipped" if (package / "shipped").is_dir() else package.parent.parent


def cache_dir() -> Path:
    """Builds, toolchains and probe plans. It may not exist yet, and is safe to delete."""
    if chosen := os.environ.get("TRACERIG_CACHE"):
        return Path(chosen).absolute()
    import platformdirs  # not on the start-up path of every command

    return platformdirs.user_cache_path("tracerig")
