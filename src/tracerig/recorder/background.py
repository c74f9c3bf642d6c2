"""Calls that go on in the background, and end when a later request on any connection fetches the reply."""

from typing import TYPE_CHECKING

from msgspec.structs import replace

from tracerig.recorder.masking.rules import Secrets
from tracerig.tracefile.kinds.llm import LlmCall, LlmResponse
from tracerig.tracefile.records import Action
from tracerig.tracefile.writer import Writer

if TYPE_CHECKING:
    from tracerig.recorder.decode import CallEnded

UNDER_WAY = ("queued", "in_progress")
_MOST_WATCHED = 4096


class Background:
    def __init__(self, writer: Writer, secrets: Secrets) -> None:
        self._writer = writer
        self._mask = secrets.known.mask_record
        # Each call and its response by the reply's id, oldest first.
        self._watched: dict[str, tuple[Action, Action]] = {}

    def watch(self, call: Action, response: Action) -> None:
        """The reply to a stream that broke can be fetched too."""
        answer = response.detail
        assert isinstance(answer, LlmResponse)
        if answer.id and (call.status == "incomplete" or answer.reply.finish_reason in UNDER_WAY):
            self._watched[answer.id] = call, response
            if len(self._watched) > _MOST_WATCHED:
                del self._watched[next(iter(self._watched))]

    def finish(self, ended: "CallEnded") -> None:
        """The hashes stay those of the call's own exchange."""
        if ended.reply.finish_reason in UNDER_WAY or ended.response_id not in self._watched:
            return
        call, response = self._watched.pop(ended.response_id)
        assert isinstance(call.detail, LlmCall)
        call.detail = replace(call.detail, reason=self._mask(ended.reason))
        answer = LlmResponse(model=ended.response_model, id=ended.response_id, reply=ended.reply)
        response.detail = self._mask(answer)
        for action in response, call:
            action.end_ns, action.status = ended.end_ns, ended.outcome
            self._writer.end_action(action)
