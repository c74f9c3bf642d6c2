"""opencode."""

import json
from collections.abc import Iterator, Sequence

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

_CUT_SHORT = {"length": OUTPUT_LIMIT, "content-filter": FILTERED}


class Opencode(Vendor):
    name = "opencode"
    early_session = False
    reports = frozenset({"turn_start", "turn_end"})
    _step_has_tool = False

    def arguments(self, prompt: str, resume: str | None, extra: Sequence[str]) -> list[str]:
        return ["run", "--format", "json", *([f"--session={resume}"] if resume else []), *extra, "--", prompt]

    def offline(self, endpoint: Endpoint) -> Offline:
        provider = {"options": {"baseURL": f"{endpoint.base_url}/v1"}, "models": {"deepseek-chat": {}}}
        config = {"model": "deepseek/deepseek-chat", "provider": {"deepseek": provider}}
        return Offline(
            {
                "DEEPSEEK_API_KEY": endpoint.api_key,
                "NODE_EXTRA_CA_CERTS": str(endpoint.ca_file),
                "OPENCODE_DISABLE_AUTOUPDATE": "1",
                "OPENCODE_DISABLE_MODELS_FETCH": "1",
            },
            {".config/opencode/opencode.json": json.dumps(config)},
            # A title of its own spares the call that would invent one.
            ("--title", "tracerig"),
        )

    def events(self, record: Record) -> Iterator[Event]:
        if session := record.get("sessionID"):
            yield Event("session", id=session)
        match record["type"]:
            case "step_start":
                self._step_has_tool = False
                yield Event("turn_start")
            case "text":
                yield Event("text", record["part"]["text"])
            case "tool_use":
                part, state = record["part"], record["part"]["state"]
                # The result of a tool that the provider ran needs no further step.
                self._step_has_tool |= not (part.get("metadata") or {}).get("providerExecuted")
                output = as_text(state.get("output") or state.get("error"))
                yield Event("tool_call", as_text(state["input"]), part["tool"], part["callID"])
                ok = state["status"] == "completed" and not state.get("metadata", {}).get("exit")
                yield Event("tool_result", output, id=part["callID"], ok=ok)
            case "step_finish":
                yield Event("turn_end")
                yield from self._end(record["part"]["reason"])
            case "error":
                data = record["error"].get("data", {})
                yield complaint(data.get("message") or record["error"]["name"], data.get("statusCode"))
                yield Event("end", ok=False)

    def _end(self, reason: str) -> Iterator[Event]:
        """It prints no terminal event, so this is the rule by which it leaves its own loop."""
        # Some services give the reason "stop" for a reply that calls a tool.
        if self._step_has_tool or reason in ("tool-calls", "unknown"):
            return
        if reason == "stop":
            yield Event("end")
        else:
            yield cut_short(_CUT_SHORT.get(reason, f"the model's reply ended with the reason '{reason}'"))

    def as_sent(self, prompt: str) -> str:
        """It quotes an argument that holds a space."""
        return '"' + prompt.replace('"', '\\"') + '"' if " " in prompt else prompt


VENDOR = Opencode()
