"""Whether a variable or an option holds a credential: by its name alone, or by its value too."""

import re

from tracerig.recorder.masking.names import ENDINGS, HUMP, dashed

# Variables and options are named more freely than headers are: PGPASSWORD, apiKey, --secret-key.
_KINDS_OF_KEY = (b"encryption", b"signing", b"master", b"license", b"admin", b"client", b"ssh")
_SURE_ENDINGS = (
    *(*ENDINGS, b"-pass", b"-pat", b"-bearer", b"passwd", b"passphrase"),
    *(b"-%s-key" % kind for kind in _KINDS_OF_KEY),
)
_SURE_INSIDE = re.compile(rb"-(?:api-?key|(?:bearer|access|auth)-token|(?:secret|private)-key|password)-")
_DOUBTFUL = re.compile(rb"-(?:keys?|tokens?|secrets?|credentials?|creds|auth|bearer|passwd)(?:-|$)")
# A last word that makes it something about a credential.
_ABOUT = re.compile(
    rb"-(?:file|path|dir|url|uri|endpoint|host|sock|name|id|type|method|mode|limit|ttl|ms|env|var|helper"
    rb"|command|cmd|stdin|header|prefix|length|policy|store|source)$"
)
_WORD = rb"(?:[a-z]{1,14}|[A-Z]{1,14}|[A-Z]?[a-z]{2,13}(?:[A-Z][a-z]{2,13}|I[dD]){0,5})\d{0,4}|\d{1,10}"
_ORDINARY_WORD = re.compile(_WORD)
_BETWEEN_WORDS = re.compile(rb"[-_./, ~#'\"]+")


def is_ordinary(value: bytes) -> bool:
    """Made of words and small numbers, as names and paths are, and random keys are not."""
    return all(_ORDINARY_WORD.fullmatch(word) for word in _BETWEEN_WORDS.split(value) if word)


def may_be_secret(name: bytes) -> bool:
    return is_secret_setting(name, b"$")


def is_secret_setting(name: bytes, value: bytes) -> bool:
    if dashed(name).endswith(_SURE_ENDINGS):
        return True
    words = dashed(HUMP.sub(b"-", name))
    if _ABOUT.search(words) or (not _DOUBTFUL.search(words) and not _SURE_INSIDE.search(words)):
        return False
    return not is_ordinary(value) or (len(value) >= 16 and _SURE_INSIDE.search(words) is not None)
