"""What counts as a credential: by the name that it goes under, by its shape, or by its value."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping

from tracerig.recorder.masking.known import FILL, KnownValues

Span = tuple[int, int]

# Names are judged by their last word, so `max_tokens` and `x-ratelimit-limit-tokens` are not credentials.
# `key` alone is not enough: there are Idempotency-Key and Sec-WebSocket-Key.
_KINDS_OF_KEY = b"api access subscription auth secret private virtual functions litellm rapidapi".split()
_ENDINGS = (
    *(kind + joint + b"key" for kind in _KINDS_OF_KEY for joint in (b"", b"-")),
    *(b"authorization", b"cookie", b"credential", b"password", b"secret", b"signature", b"token"),
    *(b"authentication", b"jwt", b"jwt-assertion"),
)
_HEADER_ENDINGS = tuple(b"-" + ending for ending in (*_ENDINGS, b"auth"))
_PARAMETERS = frozenset({b"key", b"sig"})
# Variables and options are named more freely than headers are: PGPASSWORD, apiKey, --secret-key.
_SETTING_ENDINGS = (*_ENDINGS, b"-key", b"-auth", b"-pass", b"-pat", b"-bearer", b"passwd", b"passphrase")

_HUMP = re.compile(rb"(?<=[a-z0-9])(?=[A-Z])")
_SCHEME = re.compile(rb"[ \t]*(?:(?:bearer|basic) +)?", re.I)
_PARAMETER = re.compile(rb"[?&]([\w-]{1,64})=")
_PARAMETER_VALUE = re.compile(rb"[^&\s'\"]*")
_USERINFO = re.compile(rb"://([^/?#\s'\"]+)@")
_KEY_SHAPED = re.compile(
    rb"(?<![\w-])(?:"
    rb"(?:sk|xai|pplx|glpat|xox[a-z])-[\w-]{16,}|(?:gsk|hf|npm|gh[opsur]|github_pat|sk_live)_\w{20,}"
    rb"|AIza[\w-]{30,}|ya29\.[\w-]{20,}|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]+)"
)

# Only API keys are learnt. Other tokens are often ids of sessions or pages, which bodies rightly repeat.
_KEY_NAMES = (b"-authorization", b"-api-key", b"-apikey", b"-access-token")
_KEY = re.compile(rb"[\w.~+/=:-]+(?=\s*$)")

# Arguments need not stay exact, so a shorter value is masked in them than in traffic.
_SHORTEST_IN_ARGUMENTS = 8


def is_secret_header(name: bytes) -> bool:
    return _dashed(name).endswith(_HEADER_ENDINGS)


def is_secret_parameter(name: bytes) -> bool:
    return name.lower() in _PARAMETERS or is_secret_header(name) or is_secret_header(_HUMP.sub(b"-", name))


def is_secret_setting(name: bytes) -> bool:
    return _dashed(name).endswith(_SETTING_ENDINGS)


def after_scheme(text: bytes, start: int = 0) -> int:
    """Where the secret part of a header's value begins: `Bearer ` is worth keeping."""
    scheme = _SCHEME.match(text, start)
    return scheme.end() if scheme else start


def blank(text: bytes, spans: Iterable[Span]) -> bytes:
    """`text` with the spans overwritten. Its length stays, and so does all framing around it."""
    blanked = bytearray(text)
    for start, end in spans:
        blanked[start:end] = FILL * (end - start)
    return bytes(blanked)


class Secrets:
    """Finds credentials, and remembers those that the environment holds or that a client has sent."""

    def __init__(self, environment: Mapping[bytes, bytes]) -> None:
        values = {
            value.strip()
            for name, value in environment.items()
            if is_secret_setting(name) and not (value.startswith(b"/") and os.path.lexists(value))
        }
        self._in_arguments = [value for value in values if len(value) >= _SHORTEST_IN_ARGUMENTS]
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
        return list(self._find(text, self.known.values))

    def in_argument(self, text: bytes) -> list[Span]:
        return list(self._find(text, [*self._in_arguments, *self.known.values]))

    def _learn(self, name: bytes, value: bytes) -> None:
        if (name == b"key" or _dashed(name).endswith(_KEY_NAMES)) and (key := _KEY.match(value)):
            self.known.learn(key[0])

    def _find(self, text: bytes, known: list[bytes]) -> Iterator[Span]:
        at = 0
        while parameter := _PARAMETER.search(text, at):
            at = parameter.end()
            if is_secret_parameter(parameter[1]) and (value := _PARAMETER_VALUE.match(text, at)):
                self._learn(parameter[1], value[0])
                yield value.span()
                at = value.end()
        yield from (userinfo.span(1) for userinfo in _USERINFO.finditer(text))
        yield from (key.span() for key in _KEY_SHAPED.finditer(text))
        for secret in known:
            at = 0
            while (start := text.find(secret, at)) >= 0:
                at = start + len(secret)
                yield start, at


def _dashed(name: bytes) -> bytes:
    return b"-" + name.lower().replace(b"_", b"-").replace(b".", b"-")
