"""The keys in an agent's environment, and keeping them out of the swarm's files.

The built-in tracer has rules of its own, which the suite may not import, even through this package.
"""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

MASK = "***"
_SECRET_NAME = re.compile(
    r"(KEY|TOKEN|SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIAL|COOKIE|AUTHORIZATION|_AUTH|_PASS|_PAT)S?(_?\d+)?$",
    re.I,
)
# Inside any value: a URL's password, a bearer token, or a key in JSON settings or a list of headers.
_EMBEDDED = re.compile(
    r"://[^/:@\s]*:([^/@\s]+)@|\bBearer +([\w.~+/=-]+)|(?:api[-_]?key|token|secret)\"?: *\"?([\w.~+/=-]+)",
    re.I,
)
# Shorter values are words such as `dummy`, which also occur where they are no secret.
_SHORTEST = 8


class Keys:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._names = {
            spelling: name
            for name, value in environment.items()
            for secret in _secrets(name, value)
            if len(secret) >= _SHORTEST
            for spelling in (secret, json.dumps(secret)[1:-1])
        }
        self._longest_first = sorted(self._names, key=len, reverse=True)

    def name_in(self, text: str) -> str | None:
        """The variable whose key `text` holds."""
        return next((name for key, name in self._names.items() if key in text), None)

    def mask(self, text: str) -> str:
        for key in self._longest_first:
            text = text.replace(key, MASK)
        return text

    def mask_json(self, value: Any) -> Any:
        """Decoded strings are masked, so it does not matter how the child escaped them."""
        if isinstance(value, str):
            return self.mask(value)
        if isinstance(value, dict):
            return {self.mask(name): self.mask_json(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self.mask_json(item) for item in value]
        return value


def _secrets(name: str, value: str) -> Iterator[str]:
    if _SECRET_NAME.search(name) and not value.startswith("/"):
        # A key of several lines is logged a line at a time.
        yield from (line.strip() for line in value.split("\n"))
    for found in _EMBEDDED.finditer(value):
        yield from filter(None, found.groups())
