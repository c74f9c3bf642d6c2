"""The vendors' agent CLIs, behind one event model.

To add one, write `NAME.py` here with a `VENDOR`, and an npm recipe of the same name.
"""

import importlib
import pkgutil

from tracerig.agents.vendors._base import WORK, Endpoint, Event, Vendor
from tracerig.errors import InputError, suggest

__all__ = ["WORK", "Endpoint", "Event", "Vendor", "find_vendor", "vendor_names"]


def vendor_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]


def find_vendor(name: str) -> Vendor:
    if name not in vendor_names():
        raise InputError(f"there is no vendor '{name}'.", suggest(name, vendor_names()))
    vendor: Vendor = importlib.import_module(f"{__name__}.{name}").VENDOR
    return vendor
