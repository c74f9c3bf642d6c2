import contextlib
import itertools
import os

import pytest

from tracerig.model.script import Script
from tracerig.model.settings import convert
from tracerig.provider import Provider


@pytest.fixture(autouse=True)
def _no_outside_settings(monkeypatch):
    """No client here may find a proxy, a CA or a key of the machine that runs the tests."""
    for name in os.environ:
        if name.upper().endswith(("_PROXY", "_API_KEY", "_BASE_URL")) or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)


@pytest.fixture
def start(tmp_path):
    """Starts a provider from a script's settings, given as keywords."""
    numbers = itertools.count()
    with contextlib.ExitStack() as stack:

        def start(network=None, upstream=None, **settings):
            script, folder = convert(settings, Script, "the test"), tmp_path / f"provider{next(numbers)}"
            return stack.enter_context(Provider(script, folder, network=network, upstream=upstream))

        yield start
