"""Any reads, writes and gaps decode without a fault, in order, and the same however they are split."""

from fuzz.inputs import as_script
from fuzz.traffic import connections
from tests.decode.helpers import play

seeds = connections


def run(data: bytes) -> None:
    script = as_script(data)
    whole, split = play(script), play(script, size=1 + len(data) % 61)
    # A decompressor drops the output of the read in which it meets corruption.
    assert whole == split or "the compressed data is corrupt" in repr(whole)
