"""`tracerig.replay`: a command runs against a recording's replies, in a network with only loopback."""

import contextlib
import os
import socket
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from msgspec import Struct

from tracerig.api.pointing import DUMMY_KEY, LOOPBACK, pointed_at
from tracerig.errors import InputError
from tracerig.likeness import Likeness
from tracerig.model.tape import Tape, read_tape
from tracerig.process import Network, entering, require_startable, tracing
from tracerig.provider.matching import Matcher
from tracerig.provider.replayed import Replayed
from tracerig.provider.server import serving
from tracerig.recorder.masking import secrets_of
from tracerig.recorder.taping import tape_of
from tracerig.tracefile.probe import format_of
from tracerig.tracefile.reader import open_trace

DIFFERED = 125


class Replay(Struct, frozen=True, kw_only=True):
    # The command's, as in subprocess. With `strict`, 125 if there is a difference.
    returncode: int
    # Each request that differed, was new or never came, in words.
    differences: list[str]
    # How many calls the recording has, and how many of them came as they were recorded.
    calls: int
    matched: int
    warnings: list[str]


def replay(
    file: str | os.PathLike[str],
    argv: Sequence[str | os.PathLike[str]],
    *,
    strict: bool = False,
    output: str | os.PathLike[str] | None = None,
    env: Mapping[str, str] | None = None,
    cwd: str | os.PathLike[str] | None = None,
    pace: bool = False,
    ignore: Sequence[str] = (),
    ignore_fields: Sequence[str] = (),
    keep_network: bool = False,
    warn: Callable[[str], None] = lambda warning: None,
    wait: Callable[[subprocess.Popen[bytes]], int] = subprocess.Popen.wait,
) -> Replay:
    """Run a command, as `subprocess.run` would, against the replies in a trace or a saved recording.

    Its tools really run. `warn` is told before the start what cannot be replayed, and `wait` awaits the end.
    """
    if any(isinstance(each, str | bytes | os.PathLike) for each in (argv, ignore, ignore_fields)):
        raise InputError(
            "the command, `ignore` and `ignore_fields` are lists.",
            'Write ["sh", "-c", LINE] for a line of shell.',
        )
    words, variables = [os.fsdecode(word) for word in argv], dict(os.environ if env is None else env)
    require_startable(words, variables)
    if not (folder := Path(cwd or ".").absolute()).is_dir():
        raise InputError(f"{folder} is not a folder.", "Give cwd a folder that exists.")
    tape = load(Path(file))
    if output is not None:
        if Path(output).exists() and Path(output).samefile(file):
            raise InputError(f"the new trace would replace {file}.", "Give it another path.")
        words = [*tracing(Path(output).absolute(), tape.name), *words]
    here = [str(folder), *filter(None, map(variables.get, ("HOME", "TMPDIR")))]
    known = secrets_of({os.fsencode(name): os.fsencode(value) for name, value in variables.items()}).known
    likeness = Likeness(
        # If the recording's own are not known, these alone would make the two sides differ.
        folders=[*tape.folders, *here, *map(os.path.realpath, here)] if tape.folders else (),
        secrets=[DUMMY_KEY, *(value.decode(errors="replace") for value in known.values)],
        ignore=ignore,
        ignore_fields=ignore_fields,
    )
    matcher, warnings = Matcher(tape, likeness), [*tape.warnings, *_about_folders(tape, folder)]
    with contextlib.ExitStack() as stack:
        network = None if keep_network else stack.enter_context(Network())
        if network and not network.isolated:
            warnings.append(
                f"only the proxy variables keep the command off the network, because {network.reason}"
            )
        listeners = [stack.enter_context(each) for each in _listeners(tape, network)]
        certificates = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tracerig-")))
        service = Replayed(tape, matcher, strict=strict, pace=pace)
        ca_file, ca_dir = stack.enter_context(serving(service, listeners, certificates))
        url = f"http://127.0.0.1:{listeners[-1].getsockname()[1]}"
        remote = any(urlsplit(f"//{call.authority}").hostname not in LOOPBACK for call in tape.calls)
        for warning in warnings:
            warn(warning)
        namespaces = network.namespaces if network else []
        variables = pointed_at(url, ca_file, ca_dir, tape, variables, remote=remote)
        with subprocess.Popen(
            [*entering(namespaces), *words], env=variables, cwd=folder, pass_fds=namespaces
        ) as command:
            try:
                returncode = wait(command)
            finally:
                command.kill()
    differences = matcher.report()
    return Replay(
        returncode=DIFFERED if strict and differences else returncode,
        differences=differences,
        calls=sum(bool(call.number) for call in tape.calls),
        matched=matcher.matched,
        warnings=warnings,
    )


def load(file: Path) -> Tape:
    try:
        is_trace = format_of(file) is not None
    except OSError as error:
        raise InputError(
            f"cannot read {file}: {error.strerror}.", "Record it with: tracerig trace -o FILE -- COMMAND"
        ) from None
    if not is_trace:
        return read_tape(file)
    with open_trace(file) as trace:
        return tape_of(trace)


def _about_folders(tape: Tape, folder: Path) -> Iterator[str]:
    if not tape.calls:
        yield "the recording has no call to a model"
    if tape.folders and tape.folders[0] not in ("/", str(folder.resolve())):
        # A stream cuts a path anywhere, so it is looked for where a later request repeats the tool call.
        replies = (str(each) for each in tape.values if _is_reply(each))
        if any(f"{tape.folders[0]}/" in text for text in replies):
            yield f"the replies name files in {tape.folders[0]}, and tools will act there, not here"


def _is_reply(value: object) -> bool:
    return isinstance(value, dict) and (
        value.get("role") in ("assistant", "model") or ("call_id" in value and "name" in value)
    )


def _listeners(tape: Tape, network: Network | None) -> Iterator[socket.socket]:
    """One where each of the recording's models on this machine was, and last one on a free port."""
    urls = (urlsplit(f"//{call.authority}") for call in tape.calls)
    local = {url.port for url in urls if url.hostname in LOOPBACK and url.port}
    for port in (*sorted(local), 0):
        listener = network.socket() if network else socket.socket()
        try:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(("127.0.0.1", port))
        except OSError as error:
            listener.close()
            raise InputError(
                f"the recorded model was on port {port}, which cannot be had: {error.strerror}.",
                "Stop the server that is there, so that no request reaches it.",
            ) from None
        listener.listen(socket.SOMAXCONN)
        yield listener
