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
    name_or_file: str, bin_dir: Path | None = None, cases: Iterable[Case] = (), time_scale: float = 1
) -> Tracer:
    """`cases` are those about to run, which the tracer's file may name though they do not ship."""
    if name_or_file in tracer_names():
        return DescribedTracer(_HERE / name_or_file / "tracer.toml", bin_dir, cases, time_scale)
    path = Path(name_or_file)
    if not path.exists():
        raise InputError(
            f"'{name_or_file}' is neither a tracer nor a file.", suggest(name_or_file, tracer_names())
        )
    return DescribedTracer(path / "tracer.toml" if path.is_dir() else path, bin_dir, cases, time_scale)
