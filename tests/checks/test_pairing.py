from itertools import permutations

from hypothesis import given, settings
from hypothesis import strategies as st

from tracerig.checks.pairing import pair

TRUTHS = st.frozensets(st.integers(0, 3))


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(TRUTHS, max_size=4), TRUTHS)
def test_no_other_pairing_is_better(claims, needed):
    def score(pairs):
        held = {truth for claim, truth in pairs if truth in claims[claim]}
        return len(held & needed), len(held)

    found = pair(claims, lambda fits: fits, needed)
    best = max(score(enumerate(order)) for order in permutations(range(4), len(claims)))
    assert score(found.truth_of.items()) == best
    assert best == (len(needed) - len(found.missing), len(claims) - len(found.extra))
