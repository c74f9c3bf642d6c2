"""The several right ways to name a program and to give its arguments."""

import re
from collections.abc import Mapping, Sequence

from tracerig.model.census import Arguments, Exec, File, kernel_name

# What stands for text that was left out: a credential, the end of a long argument, or bytes that are no text.
_MARK = re.compile(r"\*{3,}|[\[<](?i:redacted)[\]>]|…|\ufffd+")
# The kernel puts an interpreter and its option before a script's name, and that may be a script too.
_MOST_BEFORE_A_SCRIPT = 4


def names_program(claimed: str, truth: Exec, files: Mapping[str, File]) -> bool:
    """The path that was run is right, and so is the file that it led to, or a script's interpreter."""
    file, mapped = files.get(claimed), truth.executable.removesuffix(" (deleted)")
    if (file and file.target == mapped) or _same_text(mapped, claimed.removesuffix(" (deleted)")):
        return True
    if not _same_text(truth.name, kernel_name(claimed)):
        return False
    if file:
        return file.script or not mapped
    # A path that leads nowhere now may have been a link or a script, and a relative one cannot be followed.
    run_as = (truth.arguments.whole or ("",))[0]
    return not claimed.startswith("/") or claimed == run_as or kernel_name(mapped) != truth.name


def same_arguments(claimed: Sequence[str], truth: Arguments) -> bool:
    if truth.whole is None:
        return _has_what_is_known(claimed, truth)
    before = len(claimed) - len(truth.whole)
    if not 0 <= before <= (_MOST_BEFORE_A_SCRIPT if truth.script else 0):
        return False
    first, *rest = truth.whole
    name = claimed[before]
    # For a script, the kernel puts its path in the place of the name that it was given.
    if truth.script:
        first, name = first.rpartition("/")[2], name.rpartition("/")[2]
    return _same_text(first, name) and all(map(_same_text, rest, claimed[before + 1 :]))


def _has_what_is_known(claimed: Sequence[str], truth: Arguments) -> bool:
    rest = iter(claimed)
    if not all(any(_same_text(known, each) for each in rest) for known in truth.some):
        return False
    # An argument that is no text has no size that a tracer could give back.
    if truth.size is None or any(_MARK.search(each) or "\\x" in each for each in claimed):
        return True
    return truth.size == sum(len(each.encode(errors="replace")) + 1 for each in claimed)


def _same_text(truth: str, claimed: str) -> bool:
    if truth == claimed:
        return True
    known, said = _MARK.split(truth), _MARK.split(claimed)
    if len(known) > 1 and len(said) > 1:
        # Each has left out something else, so only their ends can be held together.
        heads, tails = sorted((known[0], said[0]), key=len), sorted((known[-1], said[-1]), key=len)
        return heads[1].startswith(heads[0]) and tails[1].endswith(tails[0])
    return _fills(known, claimed) or _fills(said, truth)


def _fills(pieces: list[str], text: str) -> bool:
    """Whether `text` is these pieces, with anything between them."""
    if len(pieces) < 2 or not text.startswith(pieces[0]):
        return False
    at = len(pieces[0])
    for piece in pieces[1:-1]:
        if (at := text.find(piece, at)) < 0:
            return False
        at += len(piece)
    return text[at:].endswith(pieces[-1])
