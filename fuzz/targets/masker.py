"""The recorder's masker gives back as many bytes as it took, whatever they are."""

from fuzz.inputs import as_script
from fuzz.traffic import connections
from tracerig.recorder.masking import secrets_of
from tracerig.recorder.masking.stream import StreamMasker

seeds = connections


def run(data: bytes) -> None:
    masker = StreamMasker(secrets_of({b"API_KEY": b"application/json"}))
    held = {"outbound": 0, "inbound": 0}
    for direction, step in as_script(data):
        if isinstance(step, bytes):
            masker.is_new_connection(direction, step)
            held[direction] += len(step) - len(masker.feed(direction, step))
        else:
            held[direction] -= len(masker.lose(direction, step.size or 1))
        assert held[direction] >= 0
    assert held == {"outbound": len(masker.flush("outbound")), "inbound": len(masker.flush("inbound"))}
