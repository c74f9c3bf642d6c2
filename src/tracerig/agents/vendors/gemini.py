"""Google's Gemini CLI."""

import json
from collections.abc import Iterator, Sequence
from typing import ClassVar

from tracerig.agents.vendors._base import (
    Endpoint,
    Event,
    Offline,
    Record,
    Vendor,
    as_text,
    complaint,
    cut_short,
)

_SETTINGS = {
    "general": {"maxAttempts": 1},
    # With no model named, it first asks one model which other to use.
    "model": {"name": "gemini-2.5-flash"},
    "privacy": {"usageStatisticsEnabled": False},
    "security": {"auth": {"selectedType": "gemini-api-key"}},
}
# It gives up with one of these warnings, or with an error, and then reports success.
_GIVING_UP = ("Loop detected", "Agent execution blocked")


class Gemini(Vendor):
    name = "gemini"
    streams_text = True
    trust: ClassVar[dict[str, str]] = {"GEMINI_CLI_TRUST_WORKSPACE": "true"}
    _gave_up = ""

    def arguments(self, prompt: str, resume: str | None, extra: Sequence[str]) -> list[str]:
        session = [f"--resume={resume}"] if resume else []
        return ["--output-format", "stream-json", *session, f"--prompt={prompt}", *extra]

    def offline(self, endpoint: Endpoint) -> Offline:
        return Offline(
            {
                "GEMINI_API_KEY": endpoint.api_key,
                "GOOGLE_GEMINI_BASE_URL": endpoint.base_url,
                "NODE_EXTRA_CA_CERTS": str(endpoint.ca_file),
            },
            {".gemini/settings.json": json.dumps(_SETTINGS)},
        )

    def events(self, record: Record) -> Iterator[Event]:
        match record["type"]:
            case "init":
                yield Event("session", id=record["session_id"])
            case "message" if record["role"] == "assistant":
                self._gave_up = ""
                yield Event("text", record["content"])
            case "tool_use":
                yield Event(
                    "tool_call", as_text(record["parameters"]), record["tool_name"], record["tool_id"]
                )
            case "tool_result":
                output = as_text(record.get("output") or record.get("error"))
                yield Event("tool_result", output, id=record["tool_id"], ok=record["status"] == "success")
            case "error":
                said, mild = record["message"], record.get("severity") == "warning"
                if not mild or said.startswith(_GIVING_UP):
                    self._gave_up = said
                yield Event("warning" if mild else "error", said)
            case "result" if self._gave_up and not record.get("error"):
                yield cut_short(self._gave_up)
            case "result" if record["status"] == "success":
                yield from (Event("turn_end"), Event("end"))
            case "result":
                yield from (complaint(record.get("error")), Event("end", ok=False))


VENDOR = Gemini()
