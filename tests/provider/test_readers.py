"""Reading real providers' replies for the ledger."""

import json
import re
import sys

import msgspec
import pytest

from tests.decode.cassettes import recordings
from tests.decode.helpers import IN, OUT, chunked, play, post
from tests.provider.helpers import APIS
from tracerig.errors import MissingPrerequisite
from tracerig.provider import readers
from tracerig.provider.apis import dialect_for

FAILED = ("test_invalid_response.yaml #0", "test_openrouter_stream_error.yaml #0")


def comparable(reading):
    """Each reader writes a tool's JSON with its own spacing."""
    calls = [(call.id, call.name, json.loads(call.arguments or "{}")) for call in reading.reply.tool_calls]
    return (
        msgspec.structs.replace(reading.reply, tool_calls=calls),
        reading.outcome,
        reading.model,
        reading.id,
    )


def decoded(path, request, body):
    call = play([(OUT, post(path, request)), (IN, chunked(body))]).call
    return comparable(readers.Reading(call.reply, call.outcome, call.response_model, call.response_id))


def test_real_recordings_are_read_as_the_built_in_decoder_reads_them(corpus):
    answered = [each for each in recordings(corpus) if each.status == 200]
    assert len(answered) > 50
    counted = set()
    for recording in answered:
        api = dialect_for(recording.path.partition("?")[0])
        prompt = api.read(json.loads(recording.request), recording.path)
        streamed = "event-stream" in recording.content_type
        reading = readers.read_pieces(api.NAME, [recording.body], streamed=streamed)
        reply = reading.reply
        assert reading.outcome == ("error" if recording.name in FAILED else "success"), recording.name
        assert prompt.stream == streamed, recording.name
        assert {call.name for call in reply.tool_calls} <= set(prompt.tools), recording.name
        assert comparable(reading) == decoded(recording.path, recording.request, recording.body), (
            recording.name
        )
        if reading.outcome == "success":
            assert reply.text or reply.tool_calls or reply.finish_reason == "MAX_TOKENS", recording.name
            assert reply.usage.input_tokens > 0 < reply.usage.output_tokens, recording.name
        # Every API but Anthropic's sends a total, which neither reader looks at.
        if totals := re.findall(rb'"total(?:_tokens|TokenCount)": ?(\d+)', recording.body):
            assert reply.usage.input_tokens + reply.usage.output_tokens == int(totals[-1]), recording.name
        counted.update(name for name, count in msgspec.structs.asdict(reply.usage).items() if count)
    assert counted >= {"cache_read_tokens", "reasoning_tokens"}


def test_a_missing_sdk_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "anthropic", None)
    with pytest.raises(MissingPrerequisite, match=r"(?s)anthropic is not installed.*tracerig\[live\]"):
        readers.require_sdks()


@pytest.mark.parametrize("api", APIS)
def test_a_reply_that_no_sdk_can_read_is_not_a_success(api):
    with pytest.raises(readers.Unreadable):
        readers.read_reply(api, b"<html>", streamed=False)
