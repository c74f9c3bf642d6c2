"""Which HTTP exchanges may be with a model or an MCP server, though no dialect reads them."""

import re

from tracerig.recorder.decode.events import Headers

# Routes that ask a model for output, in APIs that no decoder reads.
OTHER_APIS = re.compile(
    r"(?:/api/(?:chat|generate)|/v1/completions|/v2/chat|/model/.{1,2048}/(?:converse|invoke)[a-z-]*)/?$"
)
_RESPONSES = re.compile(r"/responses(?:/|$)|/embed(?:dings)?$")


def is_of_interest(route: str, headers: Headers) -> bool:
    """MCP has no fixed route, but its clients accept an event stream or name their session."""
    return bool(OTHER_APIS.search(route) or _RESPONSES.search(route)) or any(
        name.startswith("mcp-") or (name == "accept" and "text/event-stream" in value)
        for name, value in headers
    )
