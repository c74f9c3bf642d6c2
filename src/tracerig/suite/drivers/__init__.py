"""Cases that drive agents instead of judging a tracer. Their `[drive]` table names a module here.

A driver has `Settings`, a Struct for the table's other keys; `builds(settings)`, the recipes that it
needs; and `drive(settings, context)`, which yields a Check for each thing that it proves.
"""

import importlib
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from msgspec import Struct

from tracerig.errors import InputError, suggest
from tracerig.model import settings
from tracerig.model.case import Case
from tracerig.model.result import Check
from tracerig.process import Network
from tracerig.toolchains import Artifact


class Context(Struct, frozen=True, kw_only=True):
    # For the files that are kept with the results.
    folder: Path
    artifacts: Mapping[str, Artifact]
    seed: int
    progress: Callable[[str], None]
    # For every agent and provider. The result says whether the kernel isolated it.
    network: Network
    # Raises MissingPrerequisite where the built-in tracer cannot run.
    require_tracer: Callable[[], object]
    # Every time limit is multiplied by it.
    time_scale: float = 1


class Driver:
    """A case's driver, with that case's settings."""

    def __init__(self, case: Case) -> None:
        table = dict(case.drive or {})
        name = str(table.pop("driver", ""))
        known = [module.name for module in pkgutil.iter_modules(__path__)]
        if name not in known:
            raise InputError(f"{case.file}: there is no driver '{name}'.", suggest(name, known))
        self._module = importlib.import_module(f"{__name__}.{name}")
        self._settings = settings.convert(table, self._module.Settings, f"{case.file}: [drive]")

    def builds(self) -> list[str]:
        return list(self._module.builds(self._settings))

    def drive(self, context: Context) -> Iterable[Check]:
        checks: Iterable[Check] = self._module.drive(self._settings, context)
        return checks
