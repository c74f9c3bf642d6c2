"""Any arguments can be masked, and a key that is planted among them does not survive."""

from collections.abc import Iterator

from tests.recorder.helpers import KEY
from tracerig.recorder.masking import Secrets, mask_arguments, secrets_of

_PLANTED = (
    [b"--api-key", KEY],
    [b"OPENAI_API_KEY=" + KEY],
    [b"-H", b"Authorization: Bearer " + KEY],
    [b"https://h/v1?alt=sse&key=" + KEY],
)


def seeds() -> Iterator[bytes]:
    yield b"sh\0-c\0TOKEN='a b' curl -u me:pw -H \"X-Api-Key: k\" https://me:pw@h/?sig=1 \\\n --secret k"
    yield b'node\0-e\0f({"apiKey": "k", \\"token\\": \\"k\\"}) // sk-0123456789abcdefghij\0--no-auth'


def run(data: bytes) -> None:
    argv = data.split(b"\0")
    masked = mask_arguments(argv, Secrets({}))
    assert len(masked) == len(argv)
    if KEY in data:
        return
    for planted in _PLANTED:
        assert KEY.decode() not in " ".join(mask_arguments([*argv, *planted, *argv], Secrets({})))
    # A key from the environment is found wherever it stands.
    middle = len(data) // 2
    argv = (data[:middle] + KEY + data[middle:]).split(b"\0")
    assert KEY.decode() not in " ".join(mask_arguments(argv, secrets_of({b"API_KEY": KEY})))
