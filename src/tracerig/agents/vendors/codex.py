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
    "command_execution": "command",
    "file_change": "changes",
    "mcp_tool_call": "arguments",
    "web_search": "query",
}


class Codex(Vendor):
    name = "codex"
    reports = frozenset({"turn_start", "turn_end"})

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
                yield _tool_call(record["item"])
            case "item.completed":
                yield from _completed(record["item"])
            case "error":
                # Turns that succeed have these too: a fallback from WebSocket, an unknown model.
                yield Event("warning", record["message"])
            case "turn.completed":
                yield from (Event("turn_end"), Event("end"))
            case "turn.failed":
                yield from (complaint(record["error"]["message"]), Event("end", ok=False))


def _tool_call(item: Record) -> Event:
    return Event("tool_call", as_text(item.get(_TOOLS[item["type"]])), item["type"], item["id"])


def _completed(item: Record) -> Iterator[Event]:
    if item["type"] == "agent_message":
        yield Event("text", item["text"])
    elif item["type"] == "error":
        yield Event("warning", item["message"])
    elif item["type"] in _TOOLS:
        output = as_text(item.get("aggregated_output") or item.get("result") or item.get("error"))
        yield Event("tool_result", output, id=item["id"], ok=item.get("status", "completed") == "completed")


VENDOR = Codex()
