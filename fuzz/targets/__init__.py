"""The targets. Each is a module here with `seeds` and `run`."""

import importlib
import pkgutil
from collections.abc import Iterable
from typing import Protocol, cast

NAMES = tuple(module.name for module in pkgutil.iter_modules(__path__))


class Target(Protocol):
    def seeds(self) -> Iterable[bytes]:
        """Inputs that reach deep into the parser."""

    def run(self, data: bytes) -> None:
        """Raises if the parser breaks a promise on this input."""


def load(name: str) -> Target:
    return cast(Target, importlib.import_module(f"{__name__}.{name}"))
