"""Sabotage: ways to damage real evidence, each of which one proof level must catch."""

from collections.abc import Callable
from random import Random
from typing import NamedTuple

from msgspec.structs import replace

from tracerig.checks.damage import actions, effects, leaks, processes, rows
from tracerig.checks.damage.choosing import NothingToDamage
from tracerig.checks.subject import Subject
from tracerig.checks.trial import Trial
from tracerig.errors import InputError, suggest
from tracerig.model.evidence import Evidence
from tracerig.model.result import Level


class Sabotage(NamedTuple):
    level: Level
    description: str
    damage: Callable[[Trial, Random], Evidence]


SABOTAGE = {
    "drop-row": Sabotage("bytes", "drops a row", rows.drop),
    "flip-row": Sabotage("bytes", "flips one bit of a row", rows.flip),
    "truncate-row": Sabotage("bytes", "cuts the end off a row", rows.truncate),
    "reorder-rows": Sabotage("bytes", "swaps two rows", rows.reorder),
    "duplicate-row": Sabotage("bytes", "records a row twice", rows.duplicate),
    "mask-body": Sabotage("bytes", "masks part of a request's body", rows.mask_body),
    "swap-source": Sabotage("bytes", "gives a row the wrong source", rows.swap_source),
    "only-connect": Sabotage("bytes", "leaves a CONNECT and no inner plaintext", rows.only_connect),
    "drop-http": Sabotage("http", "drops an HTTP message", actions.drop_http),
    "change-status": Sabotage("http", "changes a response's status", actions.change_status),
    "drop-call": Sabotage("llm", "drops a call with its request and response", actions.drop_call),
    "duplicate-call": Sabotage("llm", "records a call twice", actions.duplicate_call),
    "change-prompt": Sabotage("llm", "changes one character of a prompt", actions.change_prompt),
    "change-text": Sabotage("llm", "changes one character of a reply", actions.change_text),
    "change-usage": Sabotage("llm", "adds one to a token count", actions.change_usage),
    "empty-trace": Sabotage("llm", "empties the trace", actions.empty),
    "cut-link": Sabotage("graph", "cuts a link of a call", actions.cut_link),
    "drop-span": Sabotage("otel", "drops a span of a call", actions.drop_span),
    "swap-process": Sabotage("process", "gives a call to another process", actions.swap_process),
    "invent-process": Sabotage("process", "adds a process that never ran", processes.invent),
    "double-process": Sabotage("process", "records a program twice", processes.double),
    "drop-process": Sabotage("process", "drops a program that ran", processes.drop),
    "change-argument": Sabotage("process", "gives a program one more argument", processes.change_argument),
    "change-exit": Sabotage("process", "changes an exit status", processes.change_exit),
    "change-parent": Sabotage("process", "gives a process another parent", processes.change_parent),
    "shift-process": Sabotage("process", "starts a program before its process", processes.shift),
    "move-row": Sabotage("process", "gives a row to another process", processes.move_row),
    "move-message": Sabotage("process", "gives an HTTP message to another process", processes.move_message),
    "move-agent": Sabotage("process", "gives an agent to another process", processes.move_agent),
    "leak-key": Sabotage("secrets", "leaks the key, in one of several disguises", leaks.leak_key),
    "add-bystander": Sabotage("isolation", "adds the bystander's call", leaks.add_bystander),
    "drop-file": Sabotage("files", "drops all that was done to one file", effects.drop_file),
    "invent-file": Sabotage("files", "adds a change that never happened", effects.invent_file),
    "move-file": Sabotage("files", "gives a file to another process", effects.move_file),
    "drop-connection": Sabotage("network", "drops a connection", effects.drop_connection),
    "change-address": Sabotage("network", "gives a connection another address", effects.change_address),
    "hide-refusal": Sabotage("network", "calls the refused connection a success", effects.hide_refusal),
    "drop-mcp": Sabotage("mcp", "drops an MCP call", effects.drop_mcp),
    "change-result": Sabotage("mcp", "changes an MCP tool's result", effects.change_result),
    "hide-error": Sabotage("mcp", "calls a failed MCP tool a success", effects.hide_error),
}


def sabotage(kind: str, subject: Subject, seed: int = 0) -> Subject:
    """A copy of the subject with its evidence damaged. The seed chooses where."""
    if kind not in SABOTAGE:
        raise InputError(f"'{kind}' is not a kind of sabotage.", suggest(kind, SABOTAGE))
    try:
        return replace(subject, evidence=SABOTAGE[kind].damage(Trial(subject), Random(f"{kind} {seed}")))
    except NothingToDamage as error:
        raise NothingToDamage(
            f"{kind} has nothing to damage: {error.cause}.",
            f"Use a tracer and a case that pass the `{SABOTAGE[kind].level}` level.",
        ) from None
