"""The native engine, loaded through cffi. setup.py builds it from native/."""

import os
from pathlib import Path
from typing import Any

from tracerig.errors import MissingPrerequisite

try:
    from tracerig.recorder.capture._abi import ffi

    # The variable lets tests load a build with sanitizers.
    lib: Any = ffi.dlopen(os.environ.get("TRACERIG_ENGINE") or str(Path(__file__).with_name("libengine.so")))
except (ImportError, OSError) as error:
    raise MissingPrerequisite(
        f"the capture engine is not built: {error}",
        "Install tracerig again with a C compiler at hand; in a checkout, run `pip install -e .`.",
    ) from error

__all__ = ["ffi", "lib"]
