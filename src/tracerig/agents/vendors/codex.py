"""OpenAI's Codex CLI."""

from collections.abc import Iterator, Sequence

from tracerig.agents.vendors._base import Endpoint, Event, Offline, Record, Vendor, as_text, complaint

_CONFIG = """\
model_provider = "tracerig"

[model_providers.tracerig]
name = "tracerig"
base_url = "{base_url}/v1"
env_key = "TRACERIG_API_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0

[analytics]
enabled = false

[features]
api_key_model_discovery = false
plugins = false
"""
# The items that are tools, and the field that says what each was asked.
_TOOLS = {
    "collab_tool_call": "prompt",
    "command_execution": "command",
    "file_change": "changes",
    "mcp_tool_call": "arguments",
    "web_search": "query",
}
_OUTPUTS = ("aggregated_output", "result", "error", "agents_states")


class Codex(Vendor):
    name = "codex"
    reports = frozenset({"turn_start", "turn_end"})
    _running: frozenset[str] = frozenset()
    # The subagents that were at work when it last said.
    _subagents: frozenset[str] = frozenset()

    def arguments(self, prompt: str, resume: str | None, extra: Sequence[str]) -> list[str]:
        # Options go before `resume`, which rejects some that `exec` takes, such as --cd and --sandbox.
        session = ["resume", "--", resume] if resume else ["--"]
        return ["exec", "--json", "--skip-git-repo-check", *extra, *session, prompt]

    def offline(self, endpoint: Endpoint) -> Offline:
        return Offline(
            {"TRACERIG_API_KEY": endpoint.api_key, "SSL_CERT_FILE": str(endpoint.ca_file)},
            {".codex/config.toml": _CONFIG.format(base_url=endpoint.base_url)},
        )

    def events(self, record: Record) -> Iterator[Event]:
        match record["type"]:
            case "thread.started":
                yield Event("session", id=record["thread_id"])
            case "turn.started":
                yield Event("turn_start")
            case "item.started" if record["item"]["type"] in _TOOLS:
                self._running |= {record["item"]["id"]}
                yield _tool_call(record["item"])
            case "item.completed":
                item = record["item"]
                # Some tools, such as a patch, are reported only when they are done.
                if item["type"] in _TOOLS and item["id"] not in self._running:
                    yield _tool_call(item)
                yield from _completed(item)
                states = item.get("agents_states") or {}
                busy = {id for id, state in states.items() if state["status"] in ("pending_init", "running")}
                gone = item["receiver_thread_ids"] if item.get("tool") == "close_agent" else ()
                self._subagents = (self._subagents.difference(states) | busy).difference(gone)
            case "error":
                # Turns that succeed have these too: a fallback from WebSocket, an unknown model.
                yield Event("warning", record["message"])
            case "turn.completed":
                # No failure, as a subagent may also finish with no event.
                if self._subagents:
                    yield Event(
                        "warning", "the CLI ends without waiting for a subagent that may still be at work"
                    )
                yield from (Event("turn_end"), Event("end"))
            case "turn.failed":
                yield from (complaint(record["error"]["message"]), Event("end", ok=False))


def _tool_call(item: Record) -> Event:
    name = item["tool"] if item["type"] == "collab_tool_call" else item["type"]
    return Event("tool_call", as_text(item.get(_TOOLS[item["type"]])), name, item["id"])


def _completed(item: Record) -> Iterator[Event]:
    if item["type"] == "agent_message":
        yield Event("text", item["text"])
    elif item["type"] == "error":
        yield Event("warning", item["message"])
    elif item["type"] in _TOOLS:
        output = as_text(next(filter(None, map(item.get, _OUTPUTS)), None))
        yield Event("tool_result", output, id=item["id"], ok=item.get("status", "completed") == "completed")


VENDOR = Codex()
