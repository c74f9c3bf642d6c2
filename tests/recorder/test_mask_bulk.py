"""Bulk traffic is sieved first. That must change nothing but the time."""

from hypothesis import example, given
from hypothesis import strategies as st

from tests.recorder.helpers import KEY
from tracerig.recorder.masking import Secrets, scanner
from tracerig.recorder.masking.sieve import Sieve

SIGNS = [
    *(
        b"\nAuthorization: Bearer ",
        b"\nX-Goog-Api-KEY:",
        b"\ncf-access-jwt-assertion: ",
        b"?key=",
        b"&accessToken=",
    ),
    *(b"&sig=", b"://me:", b"@", b" sk-", b" ghp_", b" AIzaSyA0123456", b" ya29.", b" AKIA0123456789ABCDEF"),
    *(b" eyJhbGciOi.eyJzdWIiOi.", b" xoxb-", KEY, b"\n", b" ", b'"', b"&", b"monkey=", b". " * 60),
]


def scanned(pieces, sieve):
    kept, scanner._SIEVE = scanner._SIEVE, sieve
    try:
        secrets = Secrets(())
        secrets.known.learn = lambda value: None  # values are masked after the scanner
        masker = scanner.Scanner(secrets, inside_value=False)
        return b"".join(masker.feed(piece)[0] for piece in pieces)
    finally:
        scanner._SIEVE = kept


@given(st.lists(st.lists(st.sampled_from(SIGNS), min_size=1, max_size=20).map(b"".join), max_size=3))
@example([sign + KEY + b"@\n" + b". " * 60 for sign in SIGNS])
def test_the_sieve_misses_nothing(pieces):
    warm = Sieve()
    warm.windows(bytes(1 << 20), 0)
    assert scanned(pieces, warm) == scanned(pieces, Sieve())


def test_the_sieve_leaves_little_to_look_at():
    rows = b'{"id": 7, "email": "a@b.test", "url": "https://b.test/?a=1", "key": "task-list"}\n' * 10_000
    text = rows + b"Cookie: " + KEY + b"\n" + rows
    ((start, end),) = Sieve().windows(text, 66)
    assert end - start < 100
    assert scanned([text], Sieve()) == text.replace(b" " + KEY, b"*" * (len(KEY) + 1))
