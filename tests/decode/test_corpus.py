"""Real recorded exchanges against the vendors' SDKs, and HPACK stories against their listed headers."""

import json

import pytest
from hyperframe import frame as frames

from tests.decode.cassettes import recordings
from tests.decode.helpers import (
    H2_OPENING,
    IN,
    OUT,
    Peer,
    chunk,
    chunked,
    data_frame,
    decode,
    head,
    play,
    post,
    sha256,
    split,
)

# The mark of each API in the recorded paths.
MARKS = {
    "openai-chat": "/chat/completions",
    "openai-responses": "/responses",
    "anthropic-messages": "/messages",
    "gemini": "enerateContent",
}
# This stream repeats a tool call's id and name in each delta. The SDK joins the repeats into a name that
# the request does not offer, so there the reference is the call that the client sent back.
REPEATS_THE_NAME = "test_tools_streaming_variant_a.yaml #0"


@pytest.fixture(scope="module")
def recorded(corpus):
    return {recording.name: recording for recording in recordings(corpus)}


def scripts(recording):
    encoding = {"content-encoding": "gzip"} if recording.sent != recording.body else {}
    start = head(f"HTTP/1.1 {recording.status} OK", transfer_encoding="chunked", **encoding)
    body = b"".join(map(chunk, [*split(recording.sent, 1000), b""]))
    yield [(OUT, post(recording.path, recording.request)), (IN, start + body)]
    start = Peer().headers(1, [(":status", str(recording.status)), *encoding.items()])
    body = b"".join(data_frame(1, piece) for piece in split(recording.sent, 1000)) + data_frame(1, b"", True)
    yield [*H2_OPENING, (OUT, Peer().post(1, recording.path, recording.request)), (IN, start + body)]


def decoded(recording):
    """The call, which must be the same over both protocols and in small reads."""
    runs = [play(script, size, close=False) for script in scripts(recording) for size in (None, 61)]
    assert len({(run.call.reply, run.call.outcome, run.call.reason) for run in runs}) == 1, recording.name
    for run in runs:
        assert not run.diagnostics, recording.name
        assert run.call.request_sha256 == sha256(recording.request), recording.name
        assert run.call.response_sha256 == sha256(recording.body), recording.name
    return runs[0].started[0], runs[0].call


def test_every_recording_belongs_to_one_api(recorded):
    assert len(recorded) >= 64
    for recording in recorded.values():
        assert sum(mark in recording.path for mark in MARKS.values()) == 1, recording.name


@pytest.mark.parametrize("api", MARKS)
def test_recordings_decode_as_the_vendors_sdk_reads_them(recorded, api):
    from tests.decode import references

    chosen = [recording for recording in recorded.values() if MARKS[api] in recording.path]
    assert chosen
    for recording in chosen:
        started, call = decoded(recording)
        sent = json.loads(recording.request)
        assert (started.api, started.body, call.http_status) == (api, sent, recording.status), recording.name
        assert started.model == sent.get("model") or f"/{started.model}:" in recording.path, recording.name
        assert started.messages, recording.name

        try:
            expected, refusal = references.READERS[api](recording), None
        except references.REFUSALS as error:
            expected, refusal = None, error
        assert call.outcome == ("success" if expected else "error"), recording.name
        if refusal:
            details = getattr(refusal, "body", None) or refusal.details
            assert call.reason.endswith(details.get("error", details)["message"]), recording.name
        if expected is None:
            continue
        if recording.name == REPEATS_THE_NAME:
            history = json.loads(recorded[REPEATS_THE_NAME.replace("#0", "#1")].request)["messages"]
            (echo,) = [tool for message in history for tool in message.get("tool_calls", ())]
            expected = expected._replace(tools=[(echo["id"], echo["function"]["name"], {})])
        reply = call.reply
        observed = references.Reading(
            call.response_model,
            call.response_id,
            reply.text,
            reply.reasoning,
            [(tool.id, tool.name, references.arguments(tool.arguments)) for tool in reply.tool_calls],
            (reply.usage.input_tokens, reply.usage.output_tokens),
            reply.finish_reason,
        )
        assert observed == expected, recording.name


def test_a_recorded_stream_that_is_cut_gives_the_start_of_its_reply(recorded):
    partial = 0
    for recording in recorded.values():
        if not recording.content_type.startswith("text/event-stream"):
            continue
        request = (OUT, post(recording.path, recording.request))
        whole = play([request, (IN, chunked(recording.body))]).call.reply
        for tenths in range(1, 10):
            start = recording.body[: len(recording.body) * tenths // 10]
            call = play([request, (IN, chunked(start, end=False))]).call
            assert whole.text.startswith(call.reply.text), recording.name
            assert whole.reasoning.startswith(call.reply.reasoning), recording.name
            if call.outcome == "success":
                assert (call.reply.text, call.reply.tool_calls) == (whole.text, whole.tool_calls), (
                    recording.name
                )
            partial += bool(call.reply.text) and call.reply.text != whole.text
    assert partial > 50


def test_hpack_stories(corpus):
    blocks = 0
    for file in sorted((corpus / "hpack").rglob("story_*.json")):
        cases = json.loads(file.read_bytes())["cases"]
        listed = [[pair for field in case["headers"] for pair in field.items()] for case in cases]
        is_response = ":status" in dict(listed[0])
        script, client = list(H2_OPENING), Peer()
        for number, case in enumerate(cases):
            stream, flags = 2 * number + 1, ["END_HEADERS", "END_STREAM"]
            wire = frames.HeadersFrame(stream, bytes.fromhex(case["wire"]), flags=flags).serialize()
            if is_response:
                script.append((OUT, client.headers(stream, [(":method", "GET"), (":path", "/")], end=True)))
            script.append((IN if is_response else OUT, wire))
        events = decode(*script)
        assert not events.diagnostics, file
        for message, fields in zip(events.responses or events.requests, listed, strict=True):
            pseudo = dict(fields)
            assert message.headers == tuple(pair for pair in fields if pair[0][0] != ":"), file
            if is_response:
                assert message.status == int(pseudo[":status"]), file
            else:
                assert [message.method, message.path, message.authority] == [
                    pseudo[name] for name in (":method", ":path", ":authority")
                ], file
            blocks += 1
    assert blocks >= 326
