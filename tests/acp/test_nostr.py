"""The key, and core memory from a local relay."""

import base64
import hashlib
import http.server
import json
import shutil
import stat
import subprocess
import threading
import time

import pytest
from nostr_sdk import Event, EventBuilder, Keys, Kind, Tag, Timestamp

from tests.acp.helpers import COMPLETED, KEY, NSEC, PUBKEY, turn

# The keys 1 and 2, and the address that NIP-AE's test vectors give their core memory.
AGENT, OWNER, STRANGER = (Keys.parse(f"{number:064x}") for number in (1, 2, 3))
AGENT_HEX, OWNER_HEX = AGENT.public_key().to_hex(), OWNER.public_key().to_hex()
ADDRESS = "bdc233238ffe52e272b44cc233c8f33a2bc510b08be04495b225964283be4a90"


class Relay(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append((self.path, self.headers, body))
        self.server.asked = time.time()
        if self.server.answer is None:
            self.server.closing.wait()
            return
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(self.server.answer)

    def log_message(self, *_):
        pass


@pytest.fixture
def remembering(start):
    """Starts a run with a relay of its own, which gives `answer` or, for None, nothing."""
    servers = []

    def remembering(answer, *flags, status=200, owner=OWNER_HEX, task=(), **options):
        servers.append(server := http.server.ThreadingHTTPServer(("127.0.0.1", 0), Relay))
        server.answer = json.dumps(answer).encode() if isinstance(answer, list) else answer
        server.status, server.requests, server.closing = status, [], threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        identity = ["--private-key", AGENT.secret_key().to_hex(), "--agent-owner", owner]
        relay = f"--relay-url=ws://127.0.0.1:{server.server_port}/"
        return start(
            *identity, relay, *flags, task={"agentPubkey": AGENT_HEX, **dict(task)}, **options
        ), server

    yield remembering
    for server in servers:
        server.closing.set()
        server.shutdown()
        server.server_close()


def engram(body, created, *, author=AGENT, reader=OWNER, kind=30174, tags=(("d", ADDRESS), ("p", OWNER_HEX))):
    text = body if body.startswith("{") else json.dumps({"slug": "core", "profile": body})
    builder = EventBuilder(Kind(kind), AGENT.nip44_encrypt(reader.public_key(), text))
    builder = builder.tags([Tag.parse(list(tag)) for tag in tags])
    return json.loads(builder.custom_created_at(Timestamp.from_secs(created)).finalize(author).as_json())


def forgeries():
    """Each is newer than the true memory, and wrong in one way."""
    return [
        "not an event",
        engram("WRONG", 100) | {"sig": engram("other", 100)["sig"]},
        engram("WRONG", 1) | {"created_at": 100},
        engram("WRONG", 100, author=STRANGER),
        engram("WRONG", 100, reader=STRANGER),
        engram("WRONG", 100, kind=30078),
        engram("WRONG", 100, tags=[("d", "0" * 64), ("p", OWNER_HEX)]),
        engram("WRONG", 100, tags=[("d", ADDRESS), ("p", OWNER_HEX), ("p", PUBKEY)]),
        engram('{"slug": "mem/other", "profile": "WRONG"}', 100),
        engram('{"slug": "core", "profile": "WRONG", "profile": "WRONG"}', 100),
        engram('{"slug": "core", "profile": ["WRONG"]}', 100),
    ]


def memory_of(run):
    instructions = run.sent("session/new")[0]["systemPrompt"]
    return instructions.partition("<core-memory>\n")[2].removesuffix("\n</core-memory>")


def test_the_agent_gets_the_key_and_nothing_else_does(start):
    inherited = {"BUZZ_PRIVATE_KEY": "invalid", "BUZZ_RELAY_URL": "invalid", "BUZZ_ACP_PRIVATE_KEY": "old"}
    inherited |= {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "user.name", "GIT_CONFIG_VALUE_0": "Bee"}
    in_halves = [
        ["write", 2, f"key={KEY[:30]}"],
        ["pause", 0.2],
        ["write", 2, f"{KEY[30:]} {NSEC.upper()} end"],
    ]
    run = start(
        *(
            "--private-key",
            NSEC,
            "--relay-url",
            "wss://relay.invalid",
            "--mcp-command",
            "/opt/mcp",
            "--output",
            "out",
        ),
        task={"agentPubkey": PUBKEY},
        env=inherited,
        steps=turn(*in_halves, ["say", f"It is {KEY[:9]}"], ["say", f"{KEY[9:]}."]),
        umask=0,
    )
    done, agent = run.finish(), run.agent()
    assert (done.record, done.stderr) == (COMPLETED, "key=*** *** end")
    assert (run.folder / "out").read_text() == "It is ***."
    assert (stat.S_IMODE(agent["key_file"]["mode"]), agent["key_file"]["text"]) == (0o600, KEY)
    assert agent["key_file"]["path"].startswith(agent["env"]["TMPDIR"])
    assert "BUZZ_ACP_PRIVATE_KEY" not in agent["env"]
    tools = {each["name"]: each["value"] for each in run.sent("session/new")[0]["mcpServers"][0]["env"]}
    for env in (agent["env"], tools):
        assert (env["BUZZ_PRIVATE_KEY"], env["BUZZ_RELAY_URL"]) == (KEY, "wss://relay.invalid")
    holders = [path.name for path in run.folder.rglob("*") if path.is_file() and KEY in path.read_text()]
    assert holders == ["wire.jsonl"], "only the stand-in's own log"
    git = shutil.which("git") or pytest.skip(
        "git is not on PATH, so its reading of the settings is not tried"
    )
    for env in (agent["env"], tools):
        listed = subprocess.check_output([git, "config", "--list"], env=env, cwd=run.folder, text=True)
        assert f"user.name=Bee\nnostr.keyfile={agent['key_file']['path']}\n" in listed


def test_the_newest_valid_memory_comes_from_one_signed_query(remembering):
    tied = [engram("Ich bin die Biene 🐝", 50), engram("So am I", 50)]
    winner = "Ich bin die Biene 🐝" if tied[0]["id"] < tied[1]["id"] else "So am I"
    run, relay = remembering(
        [engram("older", 49), *forgeries(), *sorted(tied, key=lambda each: each["id"])[::-1]]
    )
    assert run.finish().record == COMPLETED
    assert memory_of(run) == winner
    ((path, headers, body),) = relay.requests
    wanted = {"kinds": [30174], "authors": [AGENT_HEX], "#d": [ADDRESS], "#p": [OWNER_HEX], "limit": 16}
    assert (path, json.loads(body)) == ("/query", [wanted])
    scheme, token = headers["Authorization"].split()
    proof = json.loads(base64.b64decode(token))
    assert Event.from_json(json.dumps(proof)).verify()
    assert (scheme, proof["kind"], proof["pubkey"]) == ("Nostr", 27235, AGENT_HEX)
    assert dict(proof["tags"]) | {"nonce": ""} == {
        "u": f"http://127.0.0.1:{relay.server_port}/query",
        "method": "POST",
        "payload": hashlib.sha256(body).hexdigest(),
        "nonce": "",
    }


def test_an_empty_list_gives_a_hint_and_an_attested_owner_beats_the_flag(remembering):
    digest = hashlib.sha256(f"nostr:agent-auth:{AGENT_HEX}:kind=1".encode()).digest()
    tags = [
        json.dumps(["auth", OWNER_HEX, each, OWNER.sign_schnorr(digest)]) for each in ("kind=1", "kind=2")
    ]
    runs = [remembering([], owner=PUBKEY, env={"BUZZ_AUTH_TAG": tag}) for tag in tags]
    for (run, relay), tag, owner in zip(runs, tags, (OWNER_HEX, PUBKEY), strict=True):
        assert run.finish().record == COMPLETED
        assert "first run" in memory_of(run)
        ((_, headers, body),) = relay.requests
        assert (json.loads(body)[0]["#p"], headers["X-Auth-Tag"]) == ([owner], tag)


def test_a_bad_reply_adds_nothing_and_the_task_goes_on(remembering):
    runs = {
        "not JSON": remembering(b"<html>"),
        "answered 503": remembering([], status=503),
        "verified and decrypted": remembering(forgeries()),
    }
    for cause, (run, relay) in runs.items():
        done = run.finish()
        assert cause in done.stderr
        assert (done.record, len(relay.requests)) == (COMPLETED, 1)
        assert "<core-memory>" not in json.dumps(run.wire())


def test_a_silent_relay_gets_three_seconds_within_the_deadline(remembering):
    (patient, relay), (hurried, _) = remembering(None), remembering(None, task={"maxDurationMs": 2900})
    done = patient.finish()
    assert (done.record, memory_of(patient)) == (COMPLETED, "")
    assert "more than 3 s" in done.stderr
    assert (patient.folder / "wire.jsonl").stat().st_mtime - relay.asked < 5
    done = hurried.finish()
    assert (done.code, hurried.methods()) == (124, ["initialize"])
    assert "during the fetch of memory" in done.stderr


def test_no_memory_makes_no_request(remembering):
    run, relay = remembering([], "--no-memory", env={"BUZZ_ACP_MEMORY": "true"})
    assert run.finish().record == COMPLETED
    assert (relay.requests, memory_of(run)) == ([], "")
