"""The credentials that an environment holds, as a whole value or inside a URL, a header or a document."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from urllib.parse import unquote_to_bytes

from tracerig.recorder.masking.arguments import credentials_in
from tracerig.recorder.masking.known import Value
from tracerig.recorder.masking.rules import Secrets
from tracerig.recorder.masking.settings import is_ordinary, is_secret_setting

_USERINFO = re.compile(rb"(?:://|^)[^/?#\s:@]*:([^/?#\s]+)@[\w\[]")
# A line of a private key, say. It survives however the whole is escaped or wrapped.
_RUN = re.compile(rb"[\w+/.~-]{16,}=*")


def secrets_of(environment: Mapping[bytes, bytes]) -> Secrets:
    found = {each for name, value in environment.items() for each in _values(name, value.strip())}
    return Secrets({each._replace(text=spelt) for each in found for spelt in _spellings(each.text) if spelt})


def _values(name: bytes, value: bytes) -> Iterator[Value]:
    if value.startswith(b"/") and os.path.lexists(value):
        return
    whole = is_secret_setting(name, value)
    if whole:
        yield Value(value, before=name + b"=")
    if whole or name.upper().endswith(b"HEADERS"):
        runs = _RUN.findall(value.replace(b"\\n", b"\n"))
        yield from (Value(run) for run in runs if not is_ordinary(run))
    if b"@" in value:
        for password in _USERINFO.findall(value):
            yield from (Value(password, b":", b"@"), Value(unquote_to_bytes(password), b":", b"@"))
    for start, end in credentials_in(value, Secrets(())):
        if b"@" not in value[end : end + 1] or b":" not in value[start:end]:
            yield Value(value[start:end], before=value[max(start - 4, 0) : start])


def _spellings(text: bytes) -> set[bytes]:
    """As it is, and as JSON has it in a request's body: from Python, from JavaScript and from Go."""
    string = text.decode(errors="replace")
    plain = json.dumps(string, ensure_ascii=False)[1:-1]
    of_go = re.sub("[<>&]", lambda found: f"\\u{ord(found[0]):04x}", plain)
    return {text, *(each.encode() for each in (json.dumps(string)[1:-1], plain, of_go))}
