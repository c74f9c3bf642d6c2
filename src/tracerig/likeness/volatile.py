"""What changes from one run to the next without the agent behaving differently."""

import re
from collections.abc import Iterable, Sequence

from tracerig.errors import InputError

# Members of a request that name the session or the client.
OF_THE_SESSION = frozenset(
    (
        "metadata",
        "client_metadata",
        "user",
        "user_prompt_id",
        "safety_identifier",
        "prompt_cache_key",
        "session_id",
    )
)
# Members, anywhere outside a tool's own data, that a service or a client makes up.
MADE_UP = frozenset(
    (
        *("id", "call_id", "tool_call_id", "tool_use_id", "toolUseId", "previous_response_id", "stream_id"),
        *(
            "previous_interaction_id",
            "signature",
            "thoughtSignature",
            "thought_signature",
            "encrypted_content",
        ),
        *("cache_control", "internal_chat_message_metadata_passthrough"),
    )
)

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)(?:uary|ruary|ch|il|e|y|ust|tember|ober|ember)?"
_DAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)(?:day|sday|nesday|rsday|urday)?,? )?"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s?[AP]M)?(?: ?(?:Z|UTC|GMT|[+-]\d\d:?\d\d)\b)?"
_NUMBER = r"\d\d?(?:st|nd|rd|th)?"
_PATTERNS = {
    "id": r"\b[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\b|\bses_\w{20,}"
    r"|(?:(?<=[Ss]ession[ _-][Ii][Dd])|(?<=sessionId)|(?<=agentId)|(?<=Chunk ID))[\"']?[:= ] ?[\"']?[\w-]{4,}"
    r"|(?<=\bcch=)\w+|(?<=cc_version=)[\w.]+",
    "date": rf"\b{_DAY}(?:\d{{4}}-\d\d-\d\d(?:[T ]{_CLOCK})?|\d\d?/\d\d?/\d{{4}}|\d{{4}}/\d\d/\d\d"
    rf"|{_MONTH} +{_NUMBER}(?:,? \d{{4}}| {_CLOCK}(?: \d{{4}})?)|(?:{_NUMBER} )?{_MONTH},? 20\d\d)(?!\d)",
    "time": rf"(?<![\w:.])(?=\d\d:\d\d:\d\d|\d\d?:\d\d\s?[AP]M){_CLOCK}"
    r"|(?<![\d.])\d+\.\d+ ?(?:ms|s|seconds?)\b"
    r"|(?<=Wall time: )\d+ seconds|(?<=duration_ms)[\"']?[:>] ?\d+",
    # A file that has a name of its own there is not temporary in this sense.
    "temporary": r"(?<![\w.])/(?:var/)?tmp/(?:pytest-of-[\w.-]+/pytest-\d+(?:/popen-gw\d+)?/[\w.-]*\w"
    r"|tmp[\w.-]*\w|[\w.-]+(?=/)|[\w-]+(?![\w-]|\.\w))",
    "port": r"(?:(?<=127\.0\.0\.1:)|(?<=localhost:))\d{5}\b",
    # A recording is replayed on other machines.
    "machine": r"(?<=OS Version: )[^\n]+|(?<=<timezone>)[^<\n]+|(?<=Original token count: )\d+",
    "masked": r"\*{16,}",
}
_VOLATILE = re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in _PATTERNS.items()))
# Most lines can hold none of those, and are quicker to pass over with this.
_SUSPECT_LINE = re.compile(r"^.*(?:\d|/tmp/|\*\*\*\*|[Ss]ession|Id|ID|<timezone>|OS Version|cch=).*$", re.M)


class Volatile:
    def __init__(self, folders: Iterable[str], secrets: Iterable[str], ignore: Sequence[str]) -> None:
        """`folders` are those of both runs, and `ignore` the user's regular expressions."""
        own = {each.rstrip("/") for each in folders} - {"", "/tmp"}
        # Claude Code names a project by its folder, with a dash for each other character.
        spelt = [*own, *(re.sub(r"[^a-zA-Z0-9]", "-", each) for each in own if each.count("/") > 1)]
        self._rules = [("<masked>", _any_of(secrets, "", ""))]
        self._rules += (("<ignored>", _compiled(pattern)) for pattern in ignore)
        self._rules.append(("<folder>", _any_of(spelt, r"(?<![\w.])", r"(?![\w-])")))

    def blank(self, text: str) -> str:
        for word, pattern in self._rules:
            text = pattern.sub(lambda found, word=word: found[0] and word, text)  # type: ignore[misc]
        return _SUSPECT_LINE.sub(
            lambda line: _VOLATILE.sub(lambda found: f"<{found.lastgroup}>", line[0]), text
        )


def _any_of(texts: Iterable[str], before: str, after: str) -> re.Pattern[str]:
    longest_first = sorted(texts, key=len, reverse=True)
    return re.compile(
        f"{before}(?:{'|'.join(map(re.escape, longest_first))}){after}" if longest_first else r"\A(?!)"
    )


def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise InputError(
            f"'{pattern}' is not a regular expression: {error}.",
            "Put a backslash before each sign that is meant as it is.",
        ) from None
