"""The client's side of ACP: what is asked of the agent, and the answers to what it asks.

Requests are the SDK's models. Replies are read as plain JSON, because agents bend the schema in parts
that do not matter here.
"""

import asyncio
import time
from collections.abc import Iterator, Mapping
from pathlib import PurePath

from acp import AGENT_METHODS, CLIENT_METHODS, RequestError, schema
from acp.connection import Connection
from acp.utils import ensure_dict, serialize_params
from pydantic import BaseModel, Field

from tracerig import __version__
from tracerig.agents.acp.background import say
from tracerig.agents.acp.configuration import Configuration, Json, records
from tracerig.agents.acp.settings import Settings

_COMPLETIONS = ("end_turn", "max_tokens", "max_turn_requests", "refusal")


class BadReply(Exception):
    """The agent answered, but not as the protocol says."""


class OtherProtocol(Exception):
    """Asked for protocol 2, the agent refused, or took it for ACP's draft, which has other messages."""


class _NewSession(schema.NewSessionRequest):
    # Protocol 2 agents take plain text here. The SDK's own field of this name is a later draft's object.
    system_prompt: str | None = Field(default=None, alias="systemPrompt")  # type: ignore[assignment]


class Client:
    """For one session and one turn."""

    def __init__(
        self, settings: Settings, writer: asyncio.StreamWriter, reader: asyncio.StreamReader, version: int
    ) -> None:
        self._settings, self._version = settings, version
        self._connection = Connection(self._answer, writer, reader)
        self._takes_system_prompt = False
        self._session = ""
        self._tool_kinds: dict[str, str] = {}
        self._cancelled = False
        self.prompted = self.in_turn = False
        self.last_heard = time.monotonic()
        self.chunks: list[str] = []

    async def initialize(self) -> None:
        request = schema.InitializeRequest(
            protocol_version=self._version,
            client_info=schema.Implementation(name="tracerig", version=__version__),
        )
        # The SDK would leave out capabilities that are all at their defaults, which older agents require.
        offers = {"fs": {"readTextFile": False, "writeTextFile": False}, "terminal": False}
        # The SDK's router reads any request for 2 as the draft's, even on its way down to 1.
        draft = {"info": serialize_params(request)["clientInfo"]} if self._version == 2 else {}
        try:
            reply = await self._ask("initialize", request, clientCapabilities=offers, **draft)
        except RequestError as error:
            if self._version == 1:
                raise
            raise OtherProtocol(f"it refused protocol 2 ({error})") from None
        if (version := reply.get("protocolVersion", 1)) not in (1, 2):
            raise BadReply(f"it speaks protocol {version!r}, not 1 or 2")
        # The draft requires `info`, where version 1 has `agentInfo`.
        if version == 2 and "info" in reply:
            failure = BadReply if self._version == 1 else OtherProtocol
            raise failure("it answered in ACP's draft of protocol 2, which tracerig does not speak")
        # goose repeats whichever version it is asked for, and ignores the field.
        self._takes_system_prompt = (
            version == 2 and ensure_dict(reply.get("agentInfo")).get("name") != "goose"
        )

    async def perform(self, instructions: str, prompt: str, variables: Mapping[str, str]) -> str:
        """Open the session and take the turn. Returns the stop reason."""
        settings, early = self._settings, self._takes_system_prompt
        request = _NewSession(
            cwd=settings.cwd,
            mcp_servers=[*_mcp_servers(settings.mcp_command, variables)],
            systemPrompt=instructions if early and instructions else None,
            field_meta={"sessionTitle": settings.title} if settings.title else None,
        )
        session = await self._ask("session_new", request)
        if not isinstance(session.get("sessionId"), str):
            raise BadReply("its new session has no id")
        self._session = session["sessionId"]
        await Configuration(self._connection, session).apply(settings.options)
        texts = [prompt] if early or not instructions else [instructions, prompt]
        blocks = [schema.TextContentBlock(type="text", text=text) for text in texts]
        self.prompted = self.in_turn = True
        self.last_heard = time.monotonic()
        try:
            reply = await self._ask(
                "session_prompt", schema.PromptRequest(session_id=self._session, prompt=[*blocks])
            )
        finally:
            self.in_turn = False
        if (reason := str(reply.get("stopReason")).lower()) not in (*_COMPLETIONS, "cancelled"):
            raise BadReply(f"its turn ended with the unknown stop reason {reply.get('stopReason')!r}")
        return reason

    async def cancel(self) -> None:
        self._cancelled = True
        notification = serialize_params(schema.CancelNotification(session_id=self._session))
        await self._connection.send_notification(AGENT_METHODS["session_cancel"], notification)

    async def close(self) -> None:
        await self._connection.close()

    async def _ask(self, method: str, request: BaseModel, **more: object) -> Json:
        reply = await self._connection.send_request(AGENT_METHODS[method], serialize_params(request) | more)
        return ensure_dict(reply)

    async def _answer(self, method: str, params: object, is_notification: bool) -> BaseModel | None:
        self.last_heard = time.monotonic()
        message = ensure_dict(params)
        if method == CLIENT_METHODS["session_request_permission"]:
            return self._decide(message)
        if method != CLIENT_METHODS["session_update"] and not is_notification:
            raise RequestError.method_not_found(method)
        if method == CLIENT_METHODS["session_update"] and self.in_turn:
            self._note(message)
        return None

    def _note(self, notification: Json) -> None:
        ours = notification.get("sessionId") == self._session
        match notification.get("update"):
            case {"sessionUpdate": "agent_message_chunk", "content": {"text": str(text)}} if ours:
                self.chunks.append(text)
            case {"toolCallId": str(call), "kind": str(kind)}:
                self._tool_kinds[call] = kind

    def _decide(self, request: Json) -> schema.RequestPermissionResponse:
        """Nobody is there to ask, so whatever the mode does not allow is refused."""
        call, mode = ensure_dict(request.get("toolCall")), self._settings.options.permission_mode
        kind = call.get("kind") or self._tool_kinds.get(str(call.get("toolCallId")))
        allowed = mode == "bypassPermissions" or (mode == "acceptEdits" and kind == "edit")
        if not allowed:
            say(f"--permission-mode {mode} refuses the agent's request for a tool of kind {kind or 'other'}.")
        choices = {str(each.get("kind")): each.get("optionId") for each in records(request.get("options"))}
        for span in () if self._cancelled else ("once", "always"):
            if isinstance(choice := choices.get(f"{'allow' if allowed else 'reject'}_{span}"), str):
                return schema.RequestPermissionResponse(
                    outcome=schema.AllowedOutcome(outcome="selected", option_id=choice)
                )
        return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))


def _mcp_servers(command: str | None, variables: Mapping[str, str]) -> Iterator[schema.McpServerStdio]:
    if command:
        env = [schema.EnvVariable(name=name, value=value) for name, value in variables.items()]
        yield schema.McpServerStdio(name=PurePath(command).stem or "mcp", command=command, args=[], env=env)
