"""Reading real providers' replies for the ledger."""

import json
import sys

import pytest

from tests.decode.cassettes import recordings
from tests.provider.helpers import APIS
from tracerig.errors import MissingPrerequisite
from tracerig.provider import readers
from tracerig.provider.apis import dialect_for

FAILED = ("test_invalid_response.yaml #0", "test_openrouter_stream_error.yaml #0")


def test_real_recordings_are_read_whole(corpus):
    answered = [each for each in recordings(corpus) if each.status == 200]
    assert len(answered) > 50
    for recording in answered:
        api = dialect_for(recording.path.partition("?")[0])
        prompt = api.read(json.loads(recording.request), recording.path)
        streamed = "event-stream" in recording.content_type
        reply, outcome = readers.read_reply(api.NAME, recording.body, streamed=streamed)
        assert outcome == ("error" if recording.name in FAILED else "success"), recording.name
        assert prompt.stream == streamed, recording.name
        assert {call.name for call in reply.tool_calls} <= set(prompt.tools), recording.name
        if outcome == "success":
            assert reply.text or reply.tool_calls or reply.finish_reason == "MAX_TOKENS", recording.name


def test_a_missing_sdk_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "anthropic", None)
    with pytest.raises(MissingPrerequisite, match=r"(?s)anthropic is not installed.*tracerig\[live\]"):
        readers.require_sdks()


@pytest.mark.parametrize("api", APIS)
def test_a_reply_that_no_sdk_can_read_is_not_a_success(api):
    with pytest.raises(readers.Unreadable):
        readers.read_reply(api, b"<html>", streamed=False)
