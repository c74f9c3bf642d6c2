"""Which HTTP exchanges may be with a model or an MCP server, though no dialect reads them."""

import re

import msgspec

from tracerig.recorder.decode.events import Headers
from tracerig.recorder.decode.limits import MIB

# Routes that set a model to work. The last ones are gRPC's and WebSockets'.
_OTHER_APIS = re.compile(
    r"(?:/images/(?:generations|edits|variations)|/audio/(?:speech|transcriptions|translations)|/v\d/videos"
    r"|/moderations|/rerank|/v1/(?:messages/)?batches|/v1/(?:complete|generate|ocr)|/threads/(?:[^/]+/)?runs"
    r"|/model/.{1,2048}/invoke[a-z-]*|/agentAliases/.{1,512}/text|/retrieveAndGenerate\w*|/endpoints/[^/]+/invocations[a-z-]*"
    r"|:(?:predict|predictLongRunning|rawPredict|streamRawPredict|batchGenerateContent|generateAnswer)"
    r"|/realtime/calls|[./](?:Bidi|Stream)?GenerateContent\w*|/interactions/live)$"
)
# These run no model.
_ONLY_COUNTS = re.compile(r"count[-_]?tokens|/input_tokens$|tokenize$", re.IGNORECASE)
_SAID = {"messages", "contents", "prompt", "input", "inputs", "instances"}
_SETTINGS = {"model", "modelId", "max_tokens", "temperature", "n_predict", "generationConfig", "parameters"}
_LONGEST_LOOKED_AT = 4 * MIB
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def is_of_interest(route: str, headers: Headers) -> bool:
    """MCP has no fixed route, but its clients accept an event stream or name their session."""
    return bool(_OTHER_APIS.search(route)) or any(
        name.startswith("mcp-") or (name == "accept" and "text/event-stream" in value)
        for name, value in headers
    )


class Suspect:
    """A request that turned out to be no call that a dialect reads, and may yet be a model's."""

    def __init__(self, method: str | None, route: str, headers: Headers) -> None:
        acts = (
            method == "POST" or any(name == "upgrade" for name, _ in headers)
        ) and not _ONLY_COUNTS.search(route)
        self._known = acts and _OTHER_APIS.search(route) is not None
        self._body = bytearray() if acts and not self._known else None

    def feed(self, data: bytes) -> None:
        if self._body is not None:
            self._body += data
            if len(self._body) > _LONGEST_LOOKED_AT or self._body[0] not in b"{ \t\r\n":
                self._body = None

    def is_models(self) -> bool:
        """By its route, or because its body says something and has a model's settings."""
        body, self._body = self._body, None
        try:
            names = _members(body).keys() if body else set[str]()
        except (ValueError, RecursionError):
            return False
        return self._known or bool(names & _SAID and names & _SETTINGS)
