import os

import pytest

from tracerig.process import clean_environment


@pytest.fixture
def environment(tmp_path_factory):
    return clean_environment(tmp_path_factory.mktemp("home")) | {"PATH": os.environ["PATH"]}


@pytest.fixture
def path(tmp_path):
    """For a trace, in a folder of its own."""
    (tmp_path / "traces").mkdir()
    return tmp_path / "traces" / "t.db"
