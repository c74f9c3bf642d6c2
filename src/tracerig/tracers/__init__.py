"""The tracers that the suite can judge: one interface, and its adapters."""

from collections.abc import Iterable
from pathlib import Path

from tracerig.errors import InputError, suggest
from tracerig.model.case import Case
from tracerig.tracers.described import DescribedTracer
from tracerig.tracers.interface import Probed, Session, Stage, Tracer, TracerFault

__all__ = [
    "DEFAULT_TRACER",
    "Probed",
    "Session",
    "Stage",
    "Tracer",
    "TracerFault",
    "load_tracer",
    "tracer_names",
]

DEFAULT_TRACER = "builtin"
_HERE = Path(__file__).parent


def tracer_names() -> list[str]:
    """The tracers that ship with tracerig, each a folder here with a tracer.toml."""
    return sorted(file.parent.name for file in _HERE.glob("*/tracer.toml"))


def load_tracer(
    name_or_file: str,
    bin_dir: Path | None = None,
    cases: Iterable[Case] = (),
    time_scale: float = 1,
    known_failures: Path | None = None,
) -> Tracer:
    """`cases` are those about to run, which the tracer's file may name though they do not ship.

    After an @ may come a version, `latest`, or the path of a checkout or a wheel.
    """
    places = [at for at, each in enumerate(name_or_file) if each == "@"]
    for at in len(name_or_file), *places:
        if file := _file_of(name_or_file[:at]):
            return DescribedTracer(file, bin_dir, cases, time_scale, name_or_file[at + 1 :], known_failures)
    name = name_or_file.partition("@")[0]
    raise InputError(f"'{name}' is neither a tracer nor a file.", suggest(name, tracer_names()))


def _file_of(name: str) -> Path | None:
    path = _HERE / name if name in tracer_names() else Path(name)
    if not (name and path.exists()):
        return None
    return path / "tracer.toml" if path.is_dir() else path
