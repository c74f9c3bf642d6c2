"""What the readers of all a run's connections share."""

from functools import cached_property
from typing import TYPE_CHECKING

from tracerig.recorder.background import Background
from tracerig.recorder.masking import Secrets
from tracerig.recorder.tools import Tools
from tracerig.tracefile.writer import Writer

if TYPE_CHECKING:
    from tracerig.recorder.mcp import Mcp


class Scene:
    def __init__(self, writer: Writer, secrets: Secrets, *, model_only: bool) -> None:
        self.writer, self.secrets, self.model_only = writer, secrets, model_only
        self.background = Background(writer, secrets)
        self.tools = Tools(writer, secrets)

    @cached_property
    def mcp(self) -> "Mcp":
        from tracerig.recorder.mcp import Mcp  # it needs the decoders, which are slow to load

        return Mcp(self.writer, self.secrets, self.tools)
