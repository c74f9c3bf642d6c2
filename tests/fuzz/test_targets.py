"""The targets stay in step with the parsers. Fuzzing itself is `nox -s fuzz`."""

import pytest

from fuzz.targets import NAMES, load


@pytest.mark.parametrize("name", NAMES)
def test_a_target_passes_on_its_seeds_and_on_no_input(name):
    target = load(name)
    seeds = list(target.seeds())
    assert seeds
    for seed in [*seeds, b""]:
        target.run(seed)
