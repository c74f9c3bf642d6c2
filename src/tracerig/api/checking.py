"""`tracerig.check`."""

import contextlib
import fcntl
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from tracerig import suite
from tracerig.errors import InputError
from tracerig.model.result import Level, Result, Results
from tracerig.process import read_time_scale
from tracerig.suite.options import new_seed
from tracerig.suite.runner import applying
from tracerig.tracers import DEFAULT_TRACER

_Name = str | os.PathLike[str]


def check(
    cases: _Name | Iterable[_Name] = (),
    *,
    tracer: _Name = DEFAULT_TRACER,
    out: _Name | None = None,
    runs: Iterable[str] = (),
    levels: Iterable[Level] = (),
    known_failures: _Name | None = None,
    bin_dir: _Name | None = None,
    jobs: int = 1,
    strict: bool = False,
    seed: int | None = None,
    time_scale: float | None = None,
    sabotage: str | None = None,
    on_result: Callable[[Result], None] = lambda _: None,
) -> Results:
    """Run cases under a tracer and judge its evidence. The arguments are those of `tracerig check`.

    A failure is a verdict in the results, not an exception. With no `out`, no report or evidence is kept.
    """
    names = [os.fspath(name) for name in ([cases] if isinstance(cases, str | os.PathLike) else cases)]
    tracer, binaries = os.fspath(tracer), Path(bin_dir) if bin_dir else None
    found = suite.find_cases(names)
    with _claimed(Path(out)) if out else tempfile.TemporaryDirectory(prefix="tracerig-") as folder:
        options = suite.Options(
            out=Path(folder),
            tracer=tracer,
            bin_dir=binaries,
            jobs=jobs,
            strict=strict,
            seed=new_seed() if seed is None else seed,
            seed_per_case=seed is None,
            time_scale=read_time_scale() if time_scale is None else time_scale,
            levels=tuple(levels),
            runs=tuple(runs),
            known_failures=Path(known_failures) if known_failures else None,
            sabotage=sabotage,
            on_result=on_result,
        )
        results = suite.check(found if names else applying(found, tracer, binaries), options)
    if results.interrupted:
        raise KeyboardInterrupt
    if out:
        return results
    return replace(results, results=tuple(replace(each, folder="") for each in results.results))


@contextlib.contextmanager
def _claimed(folder: Path) -> Iterator[str]:
    """Two checks in one folder would judge each other's files."""
    with contextlib.ExitStack() as held:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            held.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            cause = "another check is writing there" if isinstance(error, BlockingIOError) else error.strerror
            raise InputError(f"cannot use {folder}: {cause}.", "Give `out` another folder.") from None
        yield os.path.abspath(folder)
