"""Bytes that the capture missed make things unknown or incomplete, never wrong."""

import pytest

from tests.decode.helpers import (
    CHAT,
    H2_OPENING,
    IN,
    MESSAGES,
    OUT,
    SETTINGS,
    Gap,
    Peer,
    chat_stream,
    chunk,
    chunked,
    completion,
    data_frame,
    decode,
    delta,
    get,
    play,
    post,
    prompt,
    response,
    sha256,
    split,
    sse,
)

NEXT_CALL = [(OUT, post(body=prompt("next"))), (IN, response(completion("B")))]
BURST_BODY = prompt("x" * 2_000_000)
BURST = [(OUT, record) for record in split(post(body=BURST_BODY, X_Large="v" * 8192), 1370)]


def without(script, position, known=True):
    direction, data = script[position]
    return [*script[:position], (direction, Gap(len(data) if known else None)), *script[position + 1 :]]


def test_a_burst_of_records():
    events = play([*BURST, (IN, response(completion("A")))])
    assert (events.call.outcome, events.call.request_sha256) == ("success", sha256(BURST_BODY))


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize("position", [2, 6, 700, len(BURST) - 1])
def test_a_burst_with_one_record_removed(position, known):
    events = play([*without(BURST, position, known), (IN, response(completion("A"))), *NEXT_CALL])
    assert events.outcomes == [("incomplete", "A"), ("success", "B")]
    (diagnostic,) = events.diagnostics
    assert diagnostic.message == events.ended[0].reason
    assert diagnostic.message == f"{len(BURST[position][1]) if known else 'some'} outbound bytes were lost"


def test_a_record_that_is_removed_with_no_notice():
    events = play([*BURST[:700], *BURST[701:], (IN, response(completion("A")))])
    assert events.call.outcome == "incomplete"
    assert events.diagnostics


@pytest.mark.parametrize("earlier", [[], [(OUT, get("/")), (IN, response())]])
def test_the_response_to_a_lost_request_is_not_given_to_the_next(earlier):
    events = decode(*earlier, (OUT, Gap(90)), (IN, response(completion("A"))), *NEXT_CALL)
    lost = events.requests[-2]
    assert (lost.method, lost.path, lost.complete) == (None, None, False)
    assert events.outcomes == [("success", "B")]


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize("position", range(1, 6))
def test_a_gap_in_a_response(position, known):
    pieces = [
        chunked(end=False),
        *(chunk(sse(delta(text))) for text in "ab"),
        chunk(chat_stream()),
        chunk(b""),
    ]
    script = [(OUT, post()), *((IN, piece) for piece in pieces), *NEXT_CALL]
    events = decode(*without(script, position, known))
    assert events.outcomes == [("incomplete", "ab"[: max(0, position - 2)]), ("success", "B")]


def test_text_after_a_gap_is_not_joined_to_the_text_before_it():
    first, second, third = (sse(delta(text)) for text in "abc")
    whole = response(first + second + third + chat_stream())
    before, after = whole.split(second)
    events = decode((OUT, post()), (IN, before), (IN, Gap(len(second))), (IN, after), *NEXT_CALL)
    assert events.outcomes == [("incomplete", "a"), ("success", "B")]


def test_pipelined_responses_are_not_paired_across_a_gap():
    events = decode((OUT, post() * 3), (IN, Gap(None)), (IN, response(completion("third"))))
    assert events.outcomes == [("incomplete", "")] * 3


@pytest.mark.parametrize("with_preface", [False, True])
def test_indexed_headers_after_a_gap_are_unknown_never_wrong(with_preface):
    client, server = Peer(), Peer()
    client.post(1, MESSAGES)
    second, third, fourth = client.post(3, MESSAGES), client.post(5, CHAT), client.post(7, CHAT)
    gap = (OUT, Gap(None))
    events = decode(
        *([gap, (IN, SETTINGS)] if with_preface else [*H2_OPENING, gap]),
        (OUT, second + third + fourth),
        (IN, b"".join(server.respond(stream, chat_stream(str(stream))) for stream in (1, 3, 5, 7))),
    )
    assert [(each.stream_id, each.method, each.path, each.authority) for each in events.requests] == [
        (3, "POST", None, None),
        (5, "POST", CHAT, None),
        (7, "POST", CHAT, None),
        (1, None, None, None),
    ]
    assert not any(each.complete for each in events.requests)
    assert events.outcomes == [("incomplete", "5"), ("incomplete", "7")]
    assert len(events.diagnostics) == 1


def test_an_entry_from_before_a_gap_is_not_mistaken_for_one_added_in_it():
    client = Peer()
    first, second, third = client.post(1, CHAT), client.post(3, MESSAGES), client.post(5, MESSAGES)
    events = decode(*H2_OPENING, (OUT, first), (OUT, Gap(len(second))), (OUT, third))
    assert [each.path for each in events.requests] == [CHAT, None]


def test_a_gap_within_a_data_frame_spoils_only_its_stream():
    client, server = Peer(), Peer()
    first = client.post(1)
    events = decode(
        *H2_OPENING,
        (OUT, first[:-9]),
        (OUT, Gap(9)),
        (OUT, client.post(3)),
        (IN, server.respond(1, chat_stream("a")) + server.respond(3, chat_stream("b"))),
    )
    assert events.outcomes == [("incomplete", "a"), ("success", "b")]


def test_lost_http2_response_headers():
    events = decode(
        *H2_OPENING, (OUT, Peer().post(1)), (IN, Gap(40)), (IN, data_frame(1, chat_stream("a"), True))
    )
    assert events.outcomes == [("incomplete", "")]
    assert events.call.reason == "40 inbound bytes were lost"


def test_a_response_that_is_found_after_broken_framing_is_read_however_it_is_split():
    broken = chunked(end=False) + b"1\r\ntoo long\r\n"
    events = decode((OUT, get("/")), (IN, broken), (IN, response(b"found", 404)))
    assert [each.status for each in events.responses] == [200, 404]


def test_stray_bytes_after_a_response_have_the_same_effect_however_the_next_request_is_split():
    events = decode((OUT, get("/")), (IN, response() + b"stray\n"), (OUT, post()))
    assert [each.message for each in events.diagnostics] == ["the start of a response is not HTTP/1"]
    assert events.call.outcome == "incomplete"


def test_requests_behind_a_refused_upgrade_are_read_at_one_point_however_the_refusal_is_split():
    events = decode((OUT, get("/", Upgrade="h2c") + get("/next")), (IN, response(b"no", 400)))
    assert [each.path for each in events.requests] == ["/", "/next"]


def test_an_early_http2_response_is_read_at_one_point_however_the_requests_are_split():
    client = Peer()
    early = Peer().respond(1, chat_stream("a"))
    events = decode(*H2_OPENING, (IN, early), (OUT, client.post(1) + client.post(3)))
    assert events.outcomes == [("success", "a"), ("incomplete", "")]
