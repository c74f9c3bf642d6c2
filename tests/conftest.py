import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def corpus():
    """The folder of recorded exchanges, HPACK stories and the ACP schema."""
    folder = os.environ.get("TRACERIG_CORPUS")
    if not folder:
        pytest.skip("set TRACERIG_CORPUS to the folder of recorded exchanges")
    return Path(folder)
