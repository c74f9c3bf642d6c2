"""Any case.toml, build.toml or tracer.toml is read, or refused with an InputError."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from unittest import mock

import tracerig.tracers
from fuzz.inputs import scratch
from tracerig.errors import InputError
from tracerig.model.case import load_case
from tracerig.paths import shipped
from tracerig.toolchains import catalog
from tracerig.tracers.loading import load_spec


def seeds() -> Iterator[bytes]:
    files = [*shipped().glob("cases/*/case.toml"), *shipped().glob("workloads/*/build.toml")]
    files += Path(tracerig.tracers.__file__).parent.glob("*/tracer.toml")
    return (file.read_bytes() for file in sorted(files))


def run(data: bytes) -> None:
    file = scratch() / "build.toml"
    file.write_bytes(data)
    with suppress(InputError):
        load_case(file)
    with suppress(InputError):
        load_spec(file, (), ())
    # Reading the shipped recipes as well would take most of the time.
    with suppress(InputError), mock.patch.object(catalog, "shipped", scratch):
        catalog.recipes([file.parent])
