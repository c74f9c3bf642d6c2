"""Moonshot's Kimi Code CLI, from npm."""

import re
from collections.abc import Iterator, Sequence

from tracerig.agents.vendors._base import Endpoint, Event, Offline, Record, Vendor, as_text, complaint

# No field says that a tool failed. Its shell tool says so in words.
_FAILED = re.compile(r"Command failed with exit code: \d+\.\Z")


class Kimi(Vendor):
    name = "kimi"
    early_session = False
    reports = frozenset()

    def arguments(self, prompt: str, resume: str | None, extra: Sequence[str]) -> list[str]:
        session = [f"--session={resume}"] if resume else []
        return ["--output-format", "stream-json", *session, f"--prompt={prompt}", *extra]

    def offline(self, endpoint: Endpoint) -> Offline:
        return Offline(
            {
                "KIMI_CODE_NO_AUTO_UPDATE": "1",
                "KIMI_DISABLE_TELEMETRY": "1",
                "KIMI_LOOP_MAX_ATTEMPTS_PER_STEP": "1",
                "KIMI_MODEL_API_KEY": endpoint.api_key,
                "KIMI_MODEL_BASE_URL": f"{endpoint.base_url}/v1",
                "KIMI_MODEL_NAME": "tracerig-model",
                "NODE_EXTRA_CA_CERTS": str(endpoint.ca_file),
            }
        )

    def events(self, record: Record) -> Iterator[Event]:
        match record["role"], record.get("type"):
            case "assistant", _:
                if text := as_text(record.get("content")):
                    yield Event("text", text)
                for call in record.get("tool_calls") or ():
                    function = call["function"]
                    yield Event("tool_call", as_text(function["arguments"]), function["name"], call["id"])
            case "tool", _:
                output = as_text(record["content"])
                yield Event("tool_result", output, id=record["tool_call_id"], ok=not _FAILED.search(output))
            case "meta", "turn.step.retrying":
                yield complaint(record.get("error_message"), record.get("status_code"))
            case "meta", "session.resume_hint":
                # Its last line, and only after a success. A failure goes to stderr.
                yield from (Event("session", id=record["session_id"]), Event("end"))


VENDOR = Kimi()
