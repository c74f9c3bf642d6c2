import pytest
from hyperframe.frame import DataFrame, GoAwayFrame, PingFrame, RstStreamFrame
from msgspec.structs import replace

from tests.checks.helpers import (
    KEY,
    PROTOCOLS,
    call,
    claiming,
    converse,
    fails,
    http1_writes,
    http2_writes,
    passes,
    rows_of,
    run,
    where,
)
from tracerig.model.expect import Expect
from tracerig.model.ledger import Connection, Exchange, Ledger, Stream, Tunnel

each_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)
TUNNEL = Tunnel(
    b"CONNECT localhost:1 HTTP/1.1\r\nProxy-Authorization: ***\r\n\r\n", b"HTTP/1.1 200 OK\r\n\r\n"
)


def plus(subject, *writes, stream="s0", tls=True):
    return claiming(subject, rows=[*subject.evidence.rows, *rows_of(writes, stream, tls)])


def one_name(subject):
    return claiming(subject, rows=[replace(row, stream="reused") for row in subject.evidence.rows])


def also(subject, connection):
    return replace(subject, ledger=Ledger((*subject.ledger.connections, connection)))


@pytest.mark.parametrize(("protocol", "write"), [("http/1.1", http1_writes), ("h2", http2_writes)])
@pytest.mark.parametrize("shown", [KEY, "", "*" * 500])
def test_a_credential_may_be_kept_or_masked_at_any_length(protocol, write, shown):
    calls = [call(0), call(1)]
    passes(claiming(run(calls, protocol=protocol), rows=rows_of(write(calls, shown), "any")), "bytes")


@each_protocol
def test_every_changed_byte_but_a_credential_s_is_caught(protocol):
    subject = run(protocol=protocol)
    rows, tolerated = list(subject.evidence.rows), 0
    for index, row in enumerate(rows):
        for at in range(len(row.data)):
            data = row.data[:at] + bytes([row.data[at] ^ 0x01]) + row.data[at + 1 :]
            damaged = claiming(subject, rows=[*rows[:index], replace(row, data=data), *rows[index + 1 :]])
            try:
                fails(damaged, "bytes")
            except AssertionError:
                tolerated += 1
    # " Bearer hidden", or the ten bytes of its Huffman code and their count.
    assert tolerated == (14 if protocol == "http/1.1" else 11)


@each_protocol
def test_every_row_is_needed_but_the_tail_and_none_may_repeat(protocol):
    subject = run(protocol=protocol)
    rows = list(subject.evidence.rows)
    tail = 1 if protocol == "http/1.1" else 2
    for index in range(len(rows)):
        dropped = claiming(subject, rows=rows[:index] + rows[index + 1 :])
        (fails if index < len(rows) - tail else passes)(dropped, "bytes")
        fails(claiming(subject, rows=rows[: index + 1] + rows[index:]), "bytes")


def test_a_failure_points_at_the_first_differing_byte():
    subject = run()
    rows = [replace(row, data=row.data.replace(b"Say", b"S\x1by")) for row in subject.evidence.rows]
    difference = fails(claiming(subject, rows=rows), "bytes").difference
    assert difference.where == "connection 0, outbound"
    assert difference.offset == subject.ledger.connections[0].outbound.data.index(b"Say") + 1
    assert difference.expected[difference.column :].startswith("ay MARK")
    assert difference.seen[difference.column :].startswith("\\x1by MARK")


def test_an_excerpt_of_binary_frames_fits_a_line():
    difference = fails(plus(run(protocol="h2"), ("outbound", b"\xff" * 100)), "bytes").difference
    assert difference.seen[difference.column :] == "\\xff" * 12 + "…"
    assert difference.expected == difference.seen[: difference.column]
    assert len(difference.seen) <= 82


@each_protocol
def test_a_stream_one_byte_short(protocol):
    subject = run(protocol=protocol)
    inbound = subject.ledger.connections[0].inbound
    sent = [row for row in subject.evidence.rows if row.direction == "outbound"]
    short = plus(claiming(subject, rows=sent), ("inbound", inbound.data[: inbound.required - 1]))
    fails(short, "bytes", "stops 1 byte short")
    passes(plus(short, ("inbound", b"\n")), "bytes")


@each_protocol
@pytest.mark.parametrize("direction", ["outbound", "inbound"])
def test_an_invented_tail_fails(protocol, direction):
    fails(plus(run(protocol=protocol), (direction, DataFrame(1, b"x").serialize())), "bytes", "10 bytes more")


def test_a_client_s_last_control_frames_may_go_unread():
    frames = [
        each.serialize() for each in (RstStreamFrame(1), PingFrame(0), GoAwayFrame(0, additional_data=b"bye"))
    ]
    passes(plus(run(protocol="h2"), *(("outbound", frame) for frame in frames)), "bytes")
    fails(plus(run(protocol="h2"), ("outbound", frames[2] + b"x")), "bytes")
    fails(plus(run(protocol="h2"), ("outbound", frames[2][:-1])), "bytes")
    fails(plus(run(protocol="h2"), ("inbound", frames[2])), "bytes")
    fails(plus(run(), ("outbound", frames[2])), "bytes")


def test_a_websocket_s_close_may_go_unread_but_not_a_message():
    asked, answer = (
        b"GET / HTTP/1.1\r\nUpgrade: websocket\r\n\r\n\x81\x81maskA",
        b"HTTP/1.1 101 OK\r\n\r\n\x81\x01B",
    )
    subject = where(
        claiming(run(), rows=rows_of([("outbound", asked), ("inbound", answer)], "s0")),
        outbound=Stream(asked, len(asked)),
        inbound=Stream(answer, len(answer)),
        exchanges=(Exchange(method="GET", path="/", status=101, websocket=True, calls=(call(),)),),
    )
    passes(plus(subject, ("outbound", b"\x88\x82mask\x03\xe8")), "bytes")
    fails(plus(subject, ("outbound", b"\x81\x82mask\x03\xe8")), "bytes")


@each_protocol
def test_identical_connections_each_need_their_own_rows(protocol):
    subject = run([call()], [call()], protocol=protocol)
    first = [row for row in subject.evidence.rows if row.stream == "s0"]
    passes(subject, "bytes")
    fails(claiming(subject, rows=first), "bytes", "no rows for connection")
    third = [replace(row, stream="s2") for row in first]
    fails(claiming(subject, rows=[*subject.evidence.rows, *third]), "bytes", "a second time")


@each_protocol
def test_replies_crossed_between_connections_fail(protocol):
    subject = run([call(0)], [call(1, "Say more")], protocol=protocol)
    other = {"s0": "s1", "s1": "s0"}
    rows = [
        replace(r, stream=other[r.stream]) if r.direction == "inbound" else r for r in subject.evidence.rows
    ]
    fails(claiming(subject, rows=rows), "bytes", "differs from connection")


@each_protocol
def test_a_stream_name_may_be_used_again(protocol):
    conversations = [call(0, outcome="error")], [call(1), call(2, "more")], [call(1)], [call(1)]
    subject = one_name(run(*conversations, protocol=protocol))
    assert "4 connections" in passes(subject, "bytes")
    rows = list(subject.evidence.rows)
    unread = [
        row for row in rows if row.data not in (b"0\r\n\r\n", DataFrame(1, flags=["END_STREAM"]).serialize())
    ]
    # Only a connection's last response may lose its end.
    fails(claiming(subject, rows=unread), "bytes")
    for index in range(len(rows)):
        fails(claiming(subject, rows=rows[: index + 1] + rows[index:]), "bytes")


@each_protocol
def test_a_reused_name_after_a_connection_whose_tail_was_not_read(protocol):
    subject = run([call(0)], [call(1, "more")], protocol=protocol)
    first, second = ([row for row in subject.evidence.rows if row.stream == name] for name in ("s0", "s1"))
    del first[-1 if protocol == "http/1.1" else -2]
    if protocol == "h2":
        first += rows_of([("outbound", GoAwayFrame(0).serialize())], "s0")
    passes(one_name(claiming(subject, rows=first + second)), "bytes")
    fails(one_name(claiming(subject, rows=first[:-3] + second)), "bytes")


def test_plaintext_that_matches_no_connection():
    fails(
        plus(run(), ("outbound", b"\x17\x03\x03 rubbish"), stream="other"), "bytes", "matches no connection"
    )


def test_the_bystander_s_rows_match_no_connection():
    subject = run()
    theirs = subject.ledger.connections[1]
    writes = ("outbound", theirs.outbound.data), ("inbound", theirs.inbound.data)
    fails(plus(subject, *writes, stream="other"), "bytes", "matches no connection")


@pytest.mark.parametrize("stream", ["s0", "socket"])
def test_a_connect_is_optional_and_not_enough(stream):
    subject = where(run(), tunnel=TUNNEL)
    writes = [("outbound", TUNNEL.request.replace(b"***", b"Basic abc")), ("inbound", TUNNEL.response)]
    preamble = rows_of(writes, stream, tls=False)
    passes(subject, "bytes")
    passes(claiming(subject, rows=[*preamble, *subject.evidence.rows]), "bytes")
    fails(claiming(subject, rows=preamble), "bytes", "only the CONNECT")


def test_a_connection_with_no_request_needs_no_rows():
    idle = Connection(
        id=9, tls=True, protocol="h2", outbound=Stream(b"PRI *", 5), inbound=Stream(b"", 0), exchanges=()
    )
    passes(also(run(), idle), "bytes")
    passes(plus(also(run(), idle), ("outbound", b"PRI *"), stream="idle"), "bytes")


@pytest.mark.parametrize(("pid", "outcome"), [(4100, fails), (5200, passes), (None, passes)])
def test_a_request_with_no_key_belongs_to_the_holder_of_its_socket(pid, outcome):
    probe, _ = converse(9, [call(9, "probe")], pid=pid)
    outcome(also(run(), replace(probe, client=None, owners=probe.owners if pid else ())), "bytes")


@pytest.mark.parametrize(
    ("tls", "source", "library"),
    [
        (True, "Syscall", "socket-syscall"),
        (True, "TlsUserSpace", "socket-syscall"),
        (True, "TlsUserSpace", ""),
        (False, "TlsUserSpace", "openssl"),
        (False, "Syscall", "openssl"),
    ],
)
def test_the_wrong_source(tls, source, library):
    subject = run(tls=tls)
    *rows, last = subject.evidence.rows
    fails(
        claiming(subject, rows=[*rows, replace(last, source=source, library=library)]),
        "bytes",
        "should be from",
    )


def test_the_expected_library():
    passes(run(library="openssl"), "bytes")
    fails(replace(run(), expect=Expect(library="gnutls")), "bytes", "gnutls", "openssl")


def test_a_trace_that_doubts_itself():
    subject = run()
    fails(claiming(subject, health="degraded", diagnostics=["lost 3 events"]), "bytes", "lost 3 events")
    fails(claiming(subject, rows=[replace(row, complete=False) for row in subject.evidence.rows]), "bytes")


@pytest.mark.parametrize("kept", [b"x-api-key", b"X-API-KEY", b"X-Api-Key"])
def test_a_credential_header_s_name_may_change_case_and_no_other(kept):
    subject = run()
    ours, theirs = subject.ledger.connections
    sent = ours.outbound.data.replace(b"Authorization", b"X-Api-Key")
    ledger = Ledger((replace(ours, outbound=Stream(sent, len(sent))), theirs))

    def renamed(name, host=b"Host"):
        rows = [
            replace(row, data=row.data.replace(b"authorization", name).replace(b"Host", host))
            for row in subject.evidence.rows
        ]
        return replace(claiming(subject, rows=rows), ledger=ledger)

    passes(renamed(kept), "bytes")
    fails(renamed(b"y" + kept[1:]), "bytes")
    fails(renamed(kept, host=b"host"), "bytes")
