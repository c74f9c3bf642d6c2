"""Fixtures for tests of agents. Every pytest run loads this module, so all else is imported on first use."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from tracerig.api.cassette import Cassette
    from tracerig.provider import Provider

_MODES = ("once", "none", "all", "new_episodes")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("tracerig").addoption(
        "--tracerig-record",
        choices=_MODES,
        help="record if there is no recording (once, the default), never, always, or if the run differs",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "tracerig_provider(**script): what the provider says, and its faults")
    config.addinivalue_line(
        "markers", "tracerig_recording(file, record, ignore, ignore_fields): how to replay"
    )


@pytest.fixture
def tracerig_provider(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> "Iterator[Provider]":
    """The local provider, started with the script in the test's marker of the same name."""
    from tracerig.model.script import Script
    from tracerig.model.settings import convert
    from tracerig.provider import Provider

    marker = request.node.get_closest_marker("tracerig_provider")
    script = convert(marker.kwargs if marker else {}, Script, request.node.nodeid)
    with Provider(script, tmp_path_factory.mktemp("provider")) as provider:
        yield provider


@pytest.fixture
def tracerig_recording(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> "Cassette":
    """Its `run` records a command the first time, and from then on replays it and fails on a difference."""
    import re

    from tracerig.api.cassette import Cassette

    marker = request.node.get_closest_marker("tracerig_recording")
    settings = dict(zip(["file"], marker.args, strict=False), **marker.kwargs) if marker else {}
    name = re.sub(r"[^\w.-]+", "-", request.node.nodeid.partition("::")[2]).strip("-")
    file = request.path.parent / settings.pop("file", f"recordings/{request.path.stem}/{name}.json")
    mode = settings.pop("record", "once")
    if mode not in _MODES:
        pytest.fail(f"record is {mode!r}. Give one of {', '.join(_MODES)}.", pytrace=False)
    return Cassette(
        file,
        request.config.getoption("--tracerig-record") or mode,
        tmp_path_factory.mktemp("traces"),
        lambda reason: pytest.fail(reason, pytrace=False),
        **settings,
    )
