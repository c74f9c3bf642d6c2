"""Claude Code."""

from collections.abc import Iterator, Sequence

from tracerig.agents.vendors._base import Endpoint, Event, Offline, Record, Vendor, as_text, complaint


class Claude(Vendor):
    name = "claude"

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
                yield from _blocks(role, record["message"]["content"])
            case "result", subtype:
                # A failed call has the subtype "success" too.
                ok = subtype == "success" and not record["is_error"]
                if not ok:
                    said = record.get("result") or record.get("errors") or subtype
                    yield complaint(said, record.get("api_error_status"))
                elif record["num_turns"] > 0:
                    yield Event("turn_end")
                yield Event("end", ok=ok)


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
