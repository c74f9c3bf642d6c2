"""Finds credentials in HTTP: by the name that they go under, by their shape, or by their value."""

import re
from collections.abc import Iterable, Iterator

from tracerig.recorder.masking.known import FILL, KnownValues, Value
from tracerig.recorder.masking.names import dashed, is_secret_header, is_secret_parameter

Span = tuple[int, int]

_SCHEME = re.compile(rb"[ \t]*(?:(?:bearer|basic) +)?", re.I)
_PARAMETER = re.compile(rb"[?&]([\w-]{1,64})=")
_PARAMETER_VALUE = re.compile(rb"[^&\s'\"]*")
USERINFO = re.compile(rb"://([^/?#\s'\"]+)@")
KEY_SHAPES = (
    rb"(?:sk|xai|pplx|glpat|xox[a-z])-[\w-]{16,}",
    rb"(?:gsk|hf|npm|gh[opsur]|github_pat|sk_live)_\w{20,}",
    *(rb"AIza[\w-]{30,}", rb"ya29\.[\w-]{20,}", rb"A[KS]IA[A-Z0-9]{16}"),
    rb"eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]+",
)
_KEY_SHAPED = re.compile(rb"(?<![\w-])(?:%s)" % b"|".join(KEY_SHAPES))

# Only API keys are learnt. Other tokens are often ids of sessions or pages, which bodies rightly repeat.
_KEY_NAMES = (b"-authorization", b"-api-key", b"-apikey", b"-access-token")
_KEY = re.compile(rb"[\w.~+/=:-]+(?=\s*$)")

# Arguments need not stay exact, so a shorter value is masked in them than in traffic.
_SHORTEST_IN_ARGUMENTS = 8


def after_scheme(text: bytes, start: int = 0) -> int:
    """Where the secret part of a header's value begins: `Bearer ` is worth keeping."""
    scheme = _SCHEME.match(text, start)
    return scheme.end() if scheme else start


def blank(text: bytes, spans: Iterable[Span]) -> bytes:
    """`text` with the spans overwritten. Its length stays, and so does all framing around it."""
    if not spans:
        return text
    blanked = bytearray(text)
    for start, end in spans:
        blanked[start:end] = FILL * (end - start)
    return bytes(blanked)


class Secrets:
    """Finds credentials, and remembers those that the environment holds or that a client has sent."""

    def __init__(self, given: Iterable[Value]) -> None:
        values = list(given)
        self._in_arguments = [
            each.text for each in values if len(each.text) >= _SHORTEST_IN_ARGUMENTS and not each.after
        ]
        self.known = KnownValues(values)

    def in_header(self, name: bytes | None, value: bytes) -> list[Span]:
        """The secret parts of a value. With no name to go by, all of it."""
        if name is not None and not is_secret_header(name):
            return self.in_target(value)
        start = after_scheme(value)
        self._learn(name or b"", value[start:])
        return [(start, len(value))]

    def in_target(self, text: bytes) -> list[Span]:
        """The secret parts of a request line, or of a header whose name is harmless."""
        return list(self._find(text, self.known.bare))

    def in_argument(self, text: bytes) -> list[Span]:
        return list(self._find(text, [*self._in_arguments, *self.known.bare]))

    def _learn(self, name: bytes, value: bytes) -> None:
        if (name == b"key" or dashed(name).endswith(_KEY_NAMES)) and (key := _KEY.match(value)):
            self.known.learn(key[0])

    def _find(self, text: bytes, known: list[bytes]) -> Iterator[Span]:
        at = 0
        while parameter := _PARAMETER.search(text, at):
            at = parameter.end()
            if is_secret_parameter(parameter[1]) and (value := _PARAMETER_VALUE.match(text, at)):
                self._learn(parameter[1], value[0])
                yield value.span()
                at = value.end()
        yield from (userinfo.span(1) for userinfo in USERINFO.finditer(text))
        yield from (key.span() for key in _KEY_SHAPED.finditer(text))
        for secret in known:
            at = 0
            while (start := text.find(secret, at)) >= 0:
                at = start + len(secret)
                yield start, at
