"""ELF files of a few kilobytes that each finder accepts, and what finding promises of any file."""

import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from fuzz.inputs import scratch
from tests.probes.helpers import compile_c, without_sections
from tracerig.recorder.probes import Plan, UnreadableBinary
from tracerig.recorder.probes.finders import find_plans
from tracerig.toolchains import tool

PROGRAMS = Path(__file__).parent / "programs"
FIXED = ("-fno-pie", "-no-pie")
MOVABLE = ("-fPIC", "-shared")
_SMALL = ("-nostdlib", "-Wl,-z,max-page-size=16,-z,common-page-size=16,-z,norelro,-e,0,--build-id=none")


def compiled(source: str, *flags: str) -> Path:
    flags = (*_SMALL, "-Wl,--unresolved-symbols=ignore-all", *flags)
    return Path(compile_c(tool("cc").path, scratch() / "seed", source, *flags))


def stripped(source: Path, resolver: str, *builds: tuple[str, ...]) -> Iterator[bytes]:
    """A seed that its finder refuses would test little, so that is an error."""
    for flags in builds:
        data = without_sections(
            compiled(source.read_text(), "-s", "-fvisibility=hidden", *flags)
        ).read_bytes()
        assert [plan.resolver for plan in plans_in(data)] == [resolver], (source, flags)
        yield data


def plans_in(data: bytes) -> tuple[Plan, ...]:
    """Any file gives UnreadableBinary, or plans that can be cached and that point into the file."""
    try:
        with open(os.memfd_create("binary"), "w+b", buffering=0) as file:
            file.write(data)
            plans = find_plans(file, "binary")
    except UnreadableBinary:
        return ()
    assert msgspec.json.decode(msgspec.json.encode(plans), type=tuple[Plan, ...]) == plans
    for point in (point for plan in plans for point in plan.points):
        assert all(0 <= offset < len(data) for offset in (point.offset, point.body or 0, *point.returns))
        # The engine reads this much of the function from the stopped process.
        assert 0 <= point.size <= len(data) - point.offset, point
    return plans
