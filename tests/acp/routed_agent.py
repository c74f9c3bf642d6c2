"""An agent on the official SDK's version router. It has only `modes`, and answers with the one it is in.

With the argument `both`, the router also has a handler for the draft of protocol 2.
"""

import asyncio
import sys

from acp import schema
from acp.experimental import v2
from acp.experimental.negotiation import AgentProtocolRouter


class Agent:
    def __init__(self, client):
        self.client, self.mode = client, "acceptEdits"

    async def initialize(self, **_):
        return schema.InitializeResponse(protocol_version=1)

    async def new_session(self, **_):
        choices = [schema.SessionMode(id=name, name=name) for name in ("acceptEdits", "plan")]
        modes = schema.SessionModeState(current_mode_id=self.mode, available_modes=choices)
        return schema.NewSessionResponse(session_id="s", modes=modes)

    async def set_session_mode(self, mode_id, **_):
        self.mode = mode_id
        return schema.SetSessionModeResponse()

    async def prompt(self, session_id, **_):
        text = schema.TextContentBlock(type="text", text=self.mode)
        chunk = schema.AgentMessageChunk(session_update="agent_message_chunk", content=text)
        await self.client.session_update(session_id=session_id, update=chunk)
        return schema.PromptResponse(stop_reason="end_turn")


class Draft:
    def __init__(self, client):
        pass

    async def initialize(self, *_, **__):
        about = v2.schema.Implementation(name="draft", version="1")
        return v2.schema.InitializeResponse(protocol_version=2, info=about)


if __name__ == "__main__":
    asyncio.run(AgentProtocolRouter(v1=Agent, v2=Draft if "both" in sys.argv else None).run())
