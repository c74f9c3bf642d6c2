"""The native engine, loaded through cffi. setup.py builds it from native/, where it can."""

import os
from pathlib import Path
from typing import Any

from tracerig.errors import MissingPrerequisite

_WITHOUT_IT = "Other tracers can be judged without it: see `tracerig list --tracers`."
_INSTALL_AGAIN = (
    "Install a C compiler (`apt-get install gcc libc6-dev`, `dnf install gcc`), and then tracerig again, "
    "with `pip install --force-reinstall --no-cache-dir` or `uv pip install --reinstall --no-cache`.\n"
    + _WITHOUT_IT
)
# The variable lets tests load a build with sanitizers.
_LIBRARY = os.environ.get("TRACERIG_ENGINE") or str(Path(__file__).with_name("libengine.so"))

if os.uname().machine != "x86_64":
    raise MissingPrerequisite(
        f"the built-in tracer needs an x86-64 processor, and this one is {os.uname().machine}.", _WITHOUT_IT
    )
if not os.path.exists(_LIBRARY):
    raise MissingPrerequisite(
        "the built-in tracer's engine is not built. An install leaves it out when no C compiler works.",
        _INSTALL_AGAIN,
    )
try:
    from tracerig.recorder.capture._abi import ffi

    lib: Any = ffi.dlopen(_LIBRARY)
except (ImportError, OSError) as error:
    raise MissingPrerequisite(
        f"the built-in tracer's engine does not load: {error}", _INSTALL_AGAIN
    ) from error

__all__ = ["ffi", "lib"]
