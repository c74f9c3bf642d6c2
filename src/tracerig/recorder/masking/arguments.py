"""Credentials in a command's arguments, and in the scripts that `sh -c` and its like are given."""

import re
from collections.abc import Iterator, Sequence

from tracerig.recorder.masking.names import HUMP, is_secret_header
from tracerig.recorder.masking.rules import Secrets, Span, after_scheme
from tracerig.recorder.masking.settings import is_ordinary, is_secret_setting, may_be_secret

_MASK = b"***"

# A name and what joins it to a value: NAME=, "name": , Name: or --name and a space.
_NAME = re.compile(
    rb"(?<![\w.-])(?:-H)?(?P<name>[\w.-]++)(?:(?P<quote>\\?['\"])?[ \t]*(?P<joint>[=:])[ \t]*|(?:\s|\\\n)+)"
)
# One word of a shell, quotes and escapes included. A quote that is never closed runs to the end.
_WORD = re.compile(
    rb"""(?:\\"(?:(?!\\").)*+(?:\\")?|\\.|'[^']*+'?|"(?:\\.|[^"])*+"?|[^\s;&|()<>,}])++""", re.S
)
_REST_OF_LINE = {
    b"'": re.compile(rb"[^'\r\n]*"),
    b'"': re.compile(rb'(?:\\.|[^"\r\n])*'),
    b"=": re.compile(rb"[^'\"\r\n]*"),
    b"": re.compile(rb"[^\r\n]*"),
}
_BEARER = re.compile(rb"\bBearer\\? +([\w.~+/=-]{8,})")
_SCRIPT_OPTION = re.compile(rb"-[a-z]*[ce]")
# Too short or too common to count as secret with any other program.
_CURL_OPTIONS = frozenset({b"-u", b"-U", b"-b", b"--user", b"--proxy-user"})
_REST_OF_COMMAND = re.compile(rb"""(?:\\.|'[^']*+'|"(?:\\.|[^"])*+"|[^;&|\n])*+""", re.S)
# As in `aws configure set NAME VALUE` and `git config --global NAME VALUE`.
_SETTERS = (b"set", b"config", b"setenv")
_SETTING = re.compile(rb"\b(?:%s)(?: +-[\w-]+)* +(?=(?P<name>[^\s;&|=]+)(?P<gap> +))" % b"|".join(_SETTERS))


def mask_arguments(argv: Sequence[bytes], secrets: Secrets) -> tuple[str, ...]:
    """The arguments as text, with `***` for each credential."""
    masked = []
    curl = sets = False
    for before, argument in zip((b"", *argv), argv, strict=False):
        name, equals, value = argument.partition(b"=")
        curl |= before.endswith(b"curl")
        is_value = _is_secret_option(before, argument, curl) or (sets and _is_secret_set(before, argument))
        sets = before in _SETTERS or (sets and before.startswith(b"-"))
        if is_value and not argument.startswith(b"--"):
            spans = [(0, len(argument))]
        elif curl and argument[:2] in _CURL_OPTIONS and b":" in argument:
            spans = [(2, len(argument))]
        elif equals and _is_secret_assignment(name, value, curl) and not _SCRIPT_OPTION.fullmatch(before):
            spans = [*secrets.in_argument(name), (len(name) + 1, len(argument))]
        else:
            spans = credentials_in(argument, secrets)
        masked.append(_replace(argument, spans))
    return tuple(masked)


def mask_text(text: str, secrets: Secrets) -> str:
    """A name or a message, masked as a script would be."""
    raw = text.encode(errors="backslashreplace")
    return _replace(raw, credentials_in(raw, secrets))


def _is_secret_option(word: bytes, value: bytes, curl: bool) -> bool:
    return (
        word.startswith(b"-") and not word.startswith(b"--no-") and _is_secret_assignment(word, value, curl)
    )


def _is_secret_assignment(name: bytes, value: bytes, curl: bool) -> bool:
    return (_is_plain(name) and is_secret_setting(name, value)) or (curl and name in _CURL_OPTIONS)


def _is_secret_set(name: bytes, value: bytes) -> bool:
    """In a sentence, `set token limit` is no such command."""
    name = name.strip(b"\\'\"").rpartition(b":")[2]
    is_one_word = name.isalpha() and not HUMP.search(name)
    return _is_plain(name) and is_secret_setting(name, value) and not (is_one_word and is_ordinary(value))


def _is_plain(name: bytes) -> bool:
    return name.translate(None, b"-_.").isalnum()


def credentials_in(text: bytes, secrets: Secrets) -> list[Span]:
    bearers = (found.span(1) for found in _BEARER.finditer(text))
    return [*secrets.in_argument(text), *bearers, *_named_values(text), *_set_values(text)]


def _named_values(text: bytes) -> Iterator[Span]:
    at = curl_ends = 0
    while found := _NAME.search(text, at):
        at = found.end()
        name, joint = found["name"], found["joint"]
        if name.endswith(b"curl") and at >= curl_ends and (command := _REST_OF_COMMAND.match(text, at)):
            curl_ends = command.end() + 1
        if joint == b":" and not found["quote"] and not text.startswith((b'"', b"'"), at):
            value = _header_value(text, found) if is_secret_header(name) else None
        elif (joint or name.startswith(b"-")) and (
            may_be_secret(name) or (curl_ends and name in _CURL_OPTIONS)
        ):
            value = _WORD.match(text, after_scheme(text, at))
            word = value[0] if value else b""
            # Quotes inside quotes can hide where curl's command ends, so a login counts after it too.
            curl = at < curl_ends or (curl_ends > 0 and b":" in word and not word[:1].isdigit())
            if not (_is_secret_assignment if joint else _is_secret_option)(name, word, curl):
                continue
        else:
            continue
        if value:
            at = value.end()
            yield _inside_quotes(text, *value.span())


def _set_values(text: bytes) -> Iterator[Span]:
    for found in _SETTING.finditer(text):
        if (value := _WORD.match(text, found.end("gap"))) and _is_secret_set(found["name"], value[0]):
            yield _inside_quotes(text, *value.span())


def _header_value(text: bytes, name: re.Match[bytes]) -> re.Match[bytes] | None:
    """A header fills a line or a quoted string. In the middle of a sentence, one word is taken."""
    before = text[max(name.start() - 1, 0) : name.start()].strip(b"\n")
    return _REST_OF_LINE.get(before, _WORD).match(text, after_scheme(text, name.end()))


def _inside_quotes(text: bytes, start: int, end: int) -> Span:
    """Keep the quotes around a value, so that the script still reads as one."""
    word = text[start:end]
    for quote in (b"'", b'"'):
        if word.count(quote) == 2 and word.startswith(quote) and word.endswith(quote):
            return start + 1, end - 1
    return start, end


def _replace(text: bytes, spans: list[Span]) -> str:
    parts: list[bytes] = []
    at = 0
    for start, end in sorted(span for span in spans if span[0] < span[1]):
        if start > at or not parts:
            parts += [text[at:start], _MASK]
        at = max(at, end)
    return b"".join([*parts, text[at:]]).decode(errors="backslashreplace")
