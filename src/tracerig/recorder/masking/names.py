"""The names under which HTTP carries credentials."""

import re
from functools import lru_cache

# Names are judged by their last word, so `max_tokens` and `x-ratelimit-limit-tokens` are not credentials.
# `key` alone is not enough: there are Idempotency-Key and Sec-WebSocket-Key.
_KINDS_OF_KEY = b"api access subscription auth secret private virtual functions litellm rapidapi".split()
ENDINGS = (
    *(kind + joint + b"key" for kind in _KINDS_OF_KEY for joint in (b"", b"-")),
    *(b"authorization", b"cookie", b"credential", b"password", b"secret", b"signature", b"token"),
    *(b"authentication", b"jwt", b"jwt-assertion"),
)
_HEADER_ENDINGS = tuple(b"-" + ending for ending in (*ENDINGS, b"auth"))
_PARAMETERS = frozenset({b"key", b"sig"})
# Every such name ends in one of these.
TAILS = frozenset(each[-3:] for each in (*_HEADER_ENDINGS, *_PARAMETERS))

HUMP = re.compile(rb"(?<=[a-z0-9])(?=[A-Z])")


# Bulk traffic repeats a few names without end.
@lru_cache(256)
def is_secret_header(name: bytes) -> bool:
    return dashed(name).endswith(_HEADER_ENDINGS)


def is_secret_parameter(name: bytes) -> bool:
    return name.lower() in _PARAMETERS or is_secret_header(name) or is_secret_header(HUMP.sub(b"-", name))


def dashed(name: bytes) -> bytes:
    return b"-" + name.lower().replace(b"_", b"-").replace(b".", b"-")
