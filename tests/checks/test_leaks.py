"""The `secrets` and `isolation` levels."""

import base64
import json

import hpack
import pytest
from msgspec.structs import replace

from tests.checks.helpers import (
    KEY,
    OTHER_KEY,
    OTHER_MARKER,
    OTHER_PID,
    attributes,
    call,
    changing,
    claiming,
    converse,
    fails,
    otlp,
    passes,
    rows_of,
    run,
)
from tracerig.checks import judge
from tracerig.checks.search import Haystack
from tracerig.errors import InputError
from tracerig.model.evidence import Evidence, Program
from tracerig.model.ledger import Ledger

DISGUISES = {
    "clear": bytes,
    "hex": lambda data: data.hex().encode(),
    "upper hex": lambda data: data.hex().upper().encode(),
    "base64": base64.b64encode,
    "url-safe base64": base64.urlsafe_b64encode,
    "hpack": lambda data: hpack.Encoder().encode([(b"x-unheard-of", data)]),
    "hpack in base64": lambda data: base64.b64encode(hpack.Encoder().encode([(b"authorization", data)])),
}


def unjudged(subject, level, *words):
    [check] = judge(subject, [level])
    assert check.verdict == "not judged", check.detail
    assert all(each in check.detail for each in words), check.detail


def keeping(data, subject=None):
    return replace(subject or run(), files={"log": data})


def recording(data, size):
    subject = run()
    rows = rows_of([("outbound", data[at : at + size]) for at in range(0, len(data), size)], "leak")
    between = rows_of([("inbound", b"between")], "leak")
    return claiming(
        subject, rows=[*subject.evidence.rows, *(each for row in rows for each in (row, *between))]
    )


@pytest.mark.parametrize("disguise", DISGUISES.values(), ids=DISGUISES)
@pytest.mark.parametrize(("level", "key"), [("secrets", KEY), ("isolation", OTHER_KEY)], ids=["own", "other"])
def test_a_key_is_found_in_any_disguise_at_any_alignment(disguise, level, key):
    # The code of "a" has five bits, so these leads put the key at every bit of a byte.
    for lead in range(8):
        data = disguise(b"a" * lead + key.encode() + b"!")
        assert key[3:15] not in fails(keeping(data), level, "the tracer's log").detail
        fails(recording(data, 1), level, "outbound rows of stream leak")
    passes(keeping(disguise(key[::-1].encode())), level)


def test_a_key_that_is_cut_in_two_anywhere():
    for cut in range(1, len(KEY)):
        fails(keeping(f"{KEY[:cut]}\0\0\0\7{KEY[cut:]}".encode()), "secrets", "half of the API key")


def test_a_key_that_is_hidden_only_at_its_ends():
    fails(keeping(f"***{KEY[3:-1]}*".encode()), "secrets", "half of the API key")
    kept = len(KEY) * 3 // 4 + 1
    for start in range(len(KEY) - kept + 1):
        fails(keeping(KEY[start : start + kept].encode()), "secrets")


def test_a_hint_of_the_key_is_no_leak():
    passes(keeping(f"{KEY[:8]}...{KEY[-4:]}".encode()), "secrets")


def test_a_long_needle_counts_only_when_it_is_whole():
    needle = bytes(range(256)) * 100
    assert Haystack(keeping(needle[:-1])).find({needle: "as it is"}) == {}
    assert Haystack(keeping(needle.replace(b"\0", b"\1"))).find({needle: "as it is"}) == {}
    assert Haystack(keeping(needle[:99] + needle)).find({b"absent": "never", needle: "as it is"}) == {
        "the tracer's log": "as it is in the tracer's log, at byte 99"
    }


def test_a_key_in_any_part_of_the_evidence():
    subject = run()
    fails(changing(subject, "exec", program=Program(executable="a", argv=("--key", KEY))), "secrets")
    fails(claiming(subject, diagnostics=[KEY]), "secrets")
    fails(claiming(subject, rows=[replace(row, stream=KEY) for row in subject.evidence.rows]), "secrets")
    fails(claiming(subject, otlp=otlp([{"attributes": attributes({"header": KEY})}])), "secrets", "OTLP")


def test_files_on_disk(tmp_path):
    file = tmp_path / "trace.db"
    with pytest.raises(InputError, match="cannot search"):
        judge(keeping(file), ["secrets"])
    file.touch()
    passes(keeping(file), "secrets")
    file.write_bytes(bytes(5000) + KEY.encode())
    fails(keeping(file), "secrets", "at byte 5,000")


@pytest.mark.parametrize("level", ["secrets", "isolation"])
def test_absence_counts_only_beside_a_matched_call(level):
    unjudged(replace(run(), evidence=Evidence(version=1)), level, "proves nothing")
    unjudged(
        replace(run([call(0, f"{run().marker} and more")]), evidence=run().evidence), level, "proves nothing"
    )
    passes(claiming(run(), rows=[]), level)
    passes(claiming(run(), actions=[], links=[]), level)


def test_the_bystander_must_have_called():
    subject = run()
    unjudged(replace(subject, ledger=Ledger(subject.ledger.connections[:1])), "isolation", "made no call")
    unjudged(
        replace(subject, bystander_key=None, expect=replace(subject.expect, prints_reply=False)), "isolation"
    )


def test_each_sign_of_the_bystander():
    subject = run()
    theirs = subject.ledger.connections[1]
    text = theirs.exchanges[0].calls[0].reply.text
    fails(recording(OTHER_MARKER.encode(), 3), "isolation", "marker")
    fails(keeping(json.dumps(text).encode()), "isolation", "reply")
    fails(claiming(subject, diagnostics=[text]), "isolation", "reply")
    fails(recording(theirs.inbound.data, 50), "isolation", "reply")
    fails(changing(subject, "tool", pid=OTHER_PID), "isolation", "pid")
    fails(
        claiming(subject, rows=[replace(row, pid=OTHER_PID) for row in subject.evidence.rows]),
        "isolation",
        "pid",
    )
    fails(
        claiming(subject, otlp=otlp([{"attributes": attributes({"process.pid": OTHER_PID})}])),
        "isolation",
        "pid",
    )
    fails(keeping(b"attached pid=%d\n" % OTHER_PID), "isolation", "pid")
    passes(keeping(b"read %d bytes for pid=%d1" % (OTHER_PID, OTHER_PID)), "isolation")


def test_a_reply_that_both_were_given_is_no_sign():
    same = "one fixed reply for everybody"
    subject = run([call(text=same)])
    theirs, _ = converse(1, [call(1, OTHER_MARKER, text=same)], key=OTHER_KEY, pid=OTHER_PID)
    passes(replace(subject, ledger=Ledger((subject.ledger.connections[0], theirs))), "isolation")
