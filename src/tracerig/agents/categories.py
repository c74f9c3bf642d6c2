"""A vendor's error text, which may hold secrets, reduced to words from a fixed list."""

import re
from collections.abc import Iterable

UNCLASSIFIED = "unclassified"


def _status(codes: str) -> str:
    """An HTTP status, and not the same digits in a port, a line number or an id."""
    return rf"(?:(?:status|code|http|error)[\\\"':= ]{{1,6}})(?:{codes})\b"


_PATTERNS = {
    "authentication": rf"authenticat|unauthori[sz]ed|(?:invalid|incorrect|missing) (?:x-)?api.key"
    rf"|api.key not valid|auth.error|set an auth method|{_status('401')}",
    "login": r"\b(?:log|sign)(?:ged|ed)?[ -]?in\b",
    "invalid-session": r"invalid (?:session|thread)|not a valid (?:session|uuid)",
    "session-not-found": r"\b(?:session|conversation|thread)\b[^\n]{0,80}not found"
    r"|\bno (?:previous |saved )?(?:session|conversation|rollout)s? found",
    "not-found": rf"not.found|{_status('404')}",
    "does-not-exist": r"does(?: not|n't) exist|no such file",
    "in-use": r"\bin use\b|active writer|\bis locked\b",
    "resume": r"\bresum(?:e|ing)\b",
    "conversation": r"\bconversation\b",
    "expired": r"\bexpired\b",
    "network": r"\bnetwork\b|\bE(?:CONN[A-Z]+|NOTFOUND|AI_AGAIN|NETUNREACH|TIMEDOUT)\b|fetch failed"
    r"|(?:unable to|cannot) connect|connection (?:error|refused|reset|closed|failed)|error sending request",
    "offline": r"\boffline\b",
    "unavailable": rf"unavailable|{_status('503')}",
    "overloaded": rf"overloaded|high demand|at capacity|{_status('529')}",
    "rate-limit": rf"rate.?limit|too many requests|usage limit|\bquota\b|resource.exhausted|{_status('429')}",
    "output-limit": r"output.tokens?\b|\bmax_tokens\b",
    "content-filter": r"content.filter",
    "permission": rf"permission|forbidden|\bEACCES\b|not permitted|trusted directory|{_status('403')}",
    "unsupported": r"unsupported|not supported",
    "unknown-option": r"(?:unknown|unrecogni[sz]ed|unexpected) (?:option|argument|flag)",
}
CATEGORIES = (*_PATTERNS, UNCLASSIFIED)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# These name things, such as `login.js` or `--resume`, that have no part in the failure.
_NOISE = re.compile(
    r"""^[ \t]+at\ .*$                                           # a stack frame
    | ^(?:Commands|Options|Positionals):$(?:\n[ \t].*)*          # a help text's list
    | (?<!\S)(?:\w{1,8}:/)?/\S*/\S*                              # a URL or a path
    """,
    re.MULTILINE | re.VERBOSE,
)


def categorise(texts: Iterable[str]) -> tuple[str, ...]:
    """Every category that the texts suggest, or else `unclassified`."""
    text = _NOISE.sub("", _COLOUR.sub("", "\n".join(texts)))
    found = tuple(name for name, pattern in _PATTERNS.items() if re.search(pattern, text, re.IGNORECASE))
    return found or (UNCLASSIFIED,)
