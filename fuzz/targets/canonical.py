"""The canonical form that the ledger and the `bytes` check share: idempotent, with offsets in order."""

from fuzz.inputs import as_script
from fuzz.traffic import connections
from tracerig.model.masking import mask, mask_target

seeds = connections


def run(data: bytes) -> None:
    script = as_script(data)
    sides = [
        b"".join(step for way, step in script if way == direction and isinstance(step, bytes))
        for direction in ("outbound", "inbound")
    ]
    once = mask(*sides)
    for side, first, second in zip(sides, once, mask(once[0].data, once[1].data), strict=True):
        assert second.data == first.data
        offsets = [first.offset(at) for at in (*range(0, len(side), 7), len(side))]
        assert offsets == sorted(offsets)
        assert offsets[-1] <= len(first.data)
    target = mask_target(data[:200].decode(errors="replace"))
    assert mask_target(target) == target
