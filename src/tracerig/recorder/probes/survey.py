"""Every plan that a command would get, without running it."""

from pathlib import Path

from msgspec import Struct

from tracerig.recorder.probes.cache import plans_for
from tracerig.recorder.probes.launchers import follow
from tracerig.recorder.probes.loader import libraries
from tracerig.recorder.probes.plan import Plan


class Survey(Struct, frozen=True, kw_only=True):
    # From the command as given to the ELF file that it runs.
    chain: list[Path]
    libraries: list[Path]
    missing_libraries: list[str]
    plans: list[Plan]


def survey(command: str) -> Survey:
    """Follow a path or a name on PATH to its executable, and search that and its libraries."""
    chain = follow(command)
    found, missing = libraries(chain[-1])
    files = dict.fromkeys(file.resolve() for file in (chain[-1], *found))
    plans = [plan for file in files for plan in plans_for(file)]
    return Survey(chain=chain, libraries=found, missing_libraries=missing, plans=plans)
