"""Confirming that the run did what its case set out to do. Only the truth is looked at."""

from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from pathlib import PurePath

import msgspec

from tracerig.checks.doers import tool_pids
from tracerig.checks.failure import Contrast, Failure, common_prefix, count
from tracerig.checks.trial import Trial
from tracerig.checks.truth import Made

# The `expect` keys that must hold for every call.
_OF_EVERY_CALL: dict[str, Callable[[Made], object]] = {
    "api": lambda made: made.call.api,
    "model": lambda made: made.call.model,
    "tls": lambda made: made.connection.tls,
    "protocol": lambda made: made.connection.protocol,
    "websocket": lambda made: made.exchange.websocket,
    "tunnel": lambda made: made.connection.tunnel is not None,
    "request_encoding": lambda made: made.exchange.request_encoding,
}


def confirm(trial: Trial) -> None:
    subject, expect = trial.subject, trial.expect
    made = [trial.truth.made[index] for index in trial.truth.needed]
    if subject.exit_code != expect.exit_code:
        codes = f"{subject.exit_code}, not {expect.exit_code}"
        raise Failure(f"the workload exited with {codes}, after {_summary(trial, made)}")
    if not made or not (expect.outcomes or any(each.call.outcome == "success" for each in made)):
        raise Failure(f"no call of the workload succeeded: the provider saw {_summary(trial, made)}")
    marker = msgspec.json.encode(subject.marker)[1:-1]
    if not any(marker in msgspec.json.encode(each.call.body) for each in made):
        raise Failure(
            f"the marker {subject.marker} is in none of the workload's {count(len(made), 'request')}"
        )
    _confirm_each(trial, made)
    _confirm_totals(trial, made)
    _confirm_effects(trial)
    spoken = [each for each in made if each.call.outcome == "success" and each.call.reply.text.strip()]
    if expect.prints_reply and spoken:
        _confirm_printed(spoken[-1], subject.stdout)


def _summary(trial: Trial, made: list[Made]) -> str:
    connections = trial.truth.connections
    exchanges = [exchange for each in connections for exchange in each.exchanges]
    notes = [f"{each.method} {each.path} got {each.status or 'no answer'}" for each in exchanges]
    notes += [each.error for each in connections if each.error]
    some = "; ".join(list(dict.fromkeys(notes))[-4:])
    return f"{count(len(made), 'call')} on {count(len(connections), 'connection')}" + (
        f" ({some})" if some else ""
    )


def _unmet(key: str, wanted: object, seen: object, of: str = "the ledger") -> Failure:
    shown = [msgspec.json.encode(value).decode() for value in (wanted, seen)]
    return Failure(f"expect.{key} is {shown[0]}, but {of} has {shown[1]}")


def _confirm_each(trial: Trial, made: list[Made]) -> None:
    expect = trial.expect
    for each in made:
        for key, read in _OF_EVERY_CALL.items():
            if (wanted := getattr(expect, key)) is not None and read(each) != wanted:
                raise _unmet(key, wanted, read(each), str(each))
        coding = each.exchange.response_encoding
        if expect.response_encoding not in (None, coding) and each.call.outcome != "error":
            raise _unmet("response_encoding", expect.response_encoding, coding, str(each))
        programs = [PurePath(owner.executable).name for owner in each.connection.owners]
        if expect.caller and not any(fnmatchcase(program, expect.caller) for program in programs):
            raise _unmet("caller", expect.caller, programs, f"the socket of {each}")


def _confirm_totals(trial: Trial, made: list[Made]) -> None:
    expect, calls = trial.expect, [each.call for each in made]
    exact = {
        "calls": len(calls),
        "outcomes": tuple(call.outcome for call in calls),
        "connections": len({each.connection.id for each in made}),
    }
    for key, seen in exact.items():
        if (wanted := getattr(expect, key)) not in (None, seen):
            raise _unmet(key, wanted, seen)
    if expect.concurrent and (most := max(call.concurrent for call in calls)) < expect.concurrent:
        raise _unmet("concurrent", expect.concurrent, most)
    if expect.request_bytes:
        largest = max(len(msgspec.json.encode(call.body)) for call in calls)
        if largest < expect.request_bytes:
            raise _unmet("request_bytes", expect.request_bytes, largest, "the largest request")
    results = [result for call in calls for result in call.tool_results]
    if expect.tool_result is not None and not any(expect.tool_result in result for result in results):
        raise _unmet("tool_result", expect.tool_result, results[-3:])


def _confirm_effects(trial: Trial) -> None:
    if (effects := trial.subject.effects) is None:
        return
    expect, changes = trial.expect, effects.changes()
    for key, files in ("tool_files", expect.tool_files), ("caller_files", expect.caller_files):
        for path, change in files.items():
            seen = "read" if change == "read" and path in effects.before else changes.get(path, "no change")
            if seen != change:
                raise _unmet(key, {path: change}, {path: seen}, "the working folder")
    if expect.tool_files and not tool_pids(trial):
        raise Failure("expect.tool_files is set, but no tool printed `tool-pid=N`")
    if expect.mcp_calls not in (None, len(effects.mcp_calls)):
        raise _unmet("mcp_calls", expect.mcp_calls, len(effects.mcp_calls), "the MCP server's ledger")


def _confirm_printed(made: Made, stdout: bytes) -> None:
    reply = made.call.reply.text.strip().encode()
    outputs = [stdout, stdout.replace(b"\r\n", b"\n")]
    if any(reply in each for each in outputs):
        return
    outputs += _json_strings(stdout)
    if any(reply in each for each in outputs):
        return
    starts = [each[at:] for each in outputs if (at := each.find(reply[:8])) >= 0]
    nearest = max(starts, key=lambda each: common_prefix(reply, each), default=stdout)
    raise Failure(f"the workload did not print the reply of {made}", Contrast("stdout", reply, nearest))


def _json_strings(stdout: bytes) -> Iterator[bytes]:
    """Every string in output that is one JSON document, or has JSON lines among others."""
    for text in stdout, *stdout.split(b"\n"):
        try:
            waiting = [msgspec.json.decode(text)]
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            continue
        while waiting:
            match waiting.pop():
                case str(value):
                    yield value.encode()
                case dict(table):
                    waiting += table.values()
                case list(items):
                    waiting += items
