# setup.py generates _abi.py from native/api.h.
from typing import Any

ffi: Any
