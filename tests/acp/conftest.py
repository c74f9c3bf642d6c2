import itertools

import pytest

from tests.acp.helpers import Run


@pytest.fixture
def start(tmp_path):
    """Starts `tracerig run` in a folder of its own. Any number may run side by side."""
    runs, numbers = [], itertools.count()

    def start(*flags, **options):
        (folder := tmp_path / f"run {next(numbers)} 蜂").mkdir()
        runs.append(Run(folder, *flags, **options))
        return runs[-1]

    yield start
    for run in runs:
        with run.process:
            run.process.kill()
