"""The task document, version 1."""

import re
from typing import Annotated

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from tracerig.agents.acp.reading import LIMIT, decode, parse_json, read_limited
from tracerig.agents.acp.result import Ended
from tracerig.errors import InputError
from tracerig.model.settings import convert

_LONGEST_ID = 256
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_MEND = "Mend the task; `tracerig run --help` lists its fields."


class Task(Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True):
    version: Annotated[int, Meta(ge=0, le=255)]
    task_id: str
    agent_pubkey: str | UnsetType = UNSET
    prompt: str
    max_duration_ms: Annotated[int, Meta(ge=0)]


def read_task(source: str, *, needs_pubkey: bool) -> Task:
    """The valid task in a file or, for `-`, on standard input. Blocks as long as the source does."""
    if "://" in source:
        raise Ended(
            "invalid",
            "remote_task_not_supported",
            "--task is a URL.",
            "Download it, and give the file or `-`.",
        )
    origin = "standard input" if source == "-" else source
    try:
        raw = read_limited(0 if source == "-" else source)
    except OSError as error:
        cause = f"cannot read the task from {origin}: {error.strerror}."
        raise Ended("invalid", "task_read_failed", cause, "Check --task.") from None
    if len(raw) > LIMIT:
        raise Ended(
            "invalid",
            "task_too_large",
            f"{origin} is larger than 1 MiB.",
            "Put the bulk in a file, and name that file in the prompt.",
        )
    task = _parse(raw, origin)
    if needs_pubkey and task.agent_pubkey is UNSET:
        cause = f"{origin}: `agentPubkey` is missing, and a key or a relay is configured."
        next_step = "Add the agent's public key, or unset BUZZ_PRIVATE_KEY and BUZZ_RELAY_URL."
        raise Ended("invalid", "invalid_task_json", cause, next_step)
    if task.version != 1:
        cause = f"{origin} is a task of version {task.version}."
        raise Ended("invalid", "unsupported_task_version", cause, "Only version 1 is known.")
    if problem := _problem(task):
        raise Ended("invalid", "invalid_task_fields", f"{origin}: {problem}.", _MEND)
    return task


def _parse(raw: bytes, origin: str) -> Task:
    try:
        text = decode(raw)
    except ValueError as error:
        raise Ended("invalid", "invalid_task_json", f"{origin}: {error}.", "Save it as UTF-8.") from None
    try:
        table = parse_json(text)
        if not isinstance(table, dict):
            raise ValueError("it holds another kind of value")
        msgspec.json.encode(table)  # refuses half of a surrogate pair
        task = convert(table, Task, origin)
        if task.max_duration_ms >= 2**64:
            raise ValueError("`maxDurationMs` does not fit in 64 bits")
    except (ValueError, RecursionError) as error:
        cause = f"{origin} is not one valid JSON object: {error if text.strip() else 'it is empty'}."
        raise Ended("invalid", "invalid_task_json", cause, _MEND) from None
    except InputError as error:
        raise Ended("invalid", "invalid_task_json", error.cause, error.next_step) from None
    return task


def _problem(task: Task) -> str | None:
    if not task.task_id.strip():
        return "`taskId` is blank"
    if len(task.task_id.encode()) > _LONGEST_ID:
        return f"`taskId` is longer than {_LONGEST_ID} bytes"
    if _CONTROL.search(task.task_id):
        return "`taskId` holds a control character"
    if not task.prompt.strip():
        return "`prompt` is blank"
    if task.max_duration_ms == 0:
        return "`maxDurationMs` is 0"
    if task.agent_pubkey is not UNSET and not re.fullmatch("[0-9a-f]{64}", task.agent_pubkey):
        return "`agentPubkey` is not 64 lower-case hexadecimal digits"
    return None
