"""Claude Code."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tracerig.agents.vendors._base import (
    FILTERED,
    OUTPUT_LIMIT,
    Endpoint,
    Event,
    Offline,
    Record,
    Vendor,
    as_text,
    complaint,
    cut_short,
)

_CUT_SHORT = {"max_tokens": OUTPUT_LIMIT, "refusal": FILTERED}
# A Stop hook runs only once the work is done.
_FINISHED = (None, "completed", "stop_hook_prevented")


class Claude(Vendor):
    name = "claude"
    _started = False
    # A result is not the end while tasks run in the background: each wakes the model when it is done.
    _has_tasks = _end_is_due = False
    # Whether a task was stopped after the model's last words. The CLI does that once it tires of waiting.
    _abandoned = False

    def arguments(self, prompt: str, resume: str | None, extra: Sequence[str]) -> list[str]:
        session = [f"--resume={resume}"] if resume else []
        return ["--print", "--output-format", "stream-json", "--verbose", *session, *extra, "--", prompt]

    def offline(self, endpoint: Endpoint) -> Offline:
        return Offline(
            {
                "ANTHROPIC_API_KEY": endpoint.api_key,
                "ANTHROPIC_BASE_URL": endpoint.base_url,
                "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
                "CLAUDE_CODE_MAX_RETRIES": "0",
                "NODE_EXTRA_CA_CERTS": str(endpoint.ca_file),
            }
        )

    def events(self, record: Record) -> Iterator[Event]:
        match record["type"], record.get("subtype"):
            case "system", "init":
                yield Event("session", record.get("cwd", ""), id=record["session_id"])
                if self._started:
                    yield Event("turn_start")
                self._started, self._end_is_due = True, False
            case "system", "task_notification" if not record.get("ambient"):
                self._abandoned |= record["status"] == "stopped"
            case "system", "background_tasks_changed":
                self._has_tasks = any(not task.get("ambient") for task in record["tasks"])
                yield from self._end()
            case "system", "api_retry":
                yield complaint(record.get("error"), record.get("error_status"))
            case "rate_limit_event", _:
                # A subscription also gets these while it is within its limits.
                if record["rate_limit_info"]["status"] == "rejected":
                    yield Event("rate_limit", "rate limit reached")
            case "assistant", _ if record.get("error"):
                # The CLI's own words about a failed call, in the model's place.
                yield Event("warning", as_text(record["message"]["content"]))
            case "assistant" | "user" as role, _:
                parent = record.get("parent_tool_use_id") or ""
                if role == "assistant" and not parent:
                    self._abandoned = self._end_is_due = False
                for event in _blocks(role, record["message"]["content"]):
                    yield replace(event, parent=parent)
            case "result", subtype:
                self._end_is_due = False
                # A failed call has the subtype "success" too.
                if subtype != "success" or record["is_error"]:
                    said = record.get("result") or record.get("errors") or subtype
                    yield from (complaint(said, record.get("api_error_status")), Event("end", ok=False))
                elif reason := _unfinished(record):
                    yield cut_short(reason)
                else:
                    if record["num_turns"] > 0:
                        yield Event("turn_end")
                    self._end_is_due = True
                    yield from [Event("waiting")] if self._has_tasks else self._end()

    def _end(self) -> Iterator[Event]:
        if self._end_is_due and not self._has_tasks:
            self._end_is_due = False
            yield cut_short("a task in the background was stopped") if self._abandoned else Event("end")


def _unfinished(result: Record) -> str | None:
    if (reason := result.get("terminal_reason")) not in _FINISHED:
        return f"the CLI stopped with the reason '{reason}'"
    return _CUT_SHORT.get(result.get("stop_reason") or "")


def _blocks(role: str, content: list[Record] | str) -> Iterator[Event]:
    for block in [] if isinstance(content, str) else content:
        match role, block["type"]:
            case "assistant", "text":
                yield Event("text", block["text"])
            case "assistant", "tool_use":
                yield Event("tool_call", as_text(block["input"]), block["name"], block["id"])
            case "user", "tool_result":
                failed = block.get("is_error")
                yield Event(
                    "tool_result", as_text(block.get("content")), id=block["tool_use_id"], ok=not failed
                )


VENDOR = Claude()
