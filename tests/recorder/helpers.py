"""Traffic to feed the recorder, and a stand-in for the capture engine that can be told to lose bytes."""

import json
import subprocess
import sys
from itertools import count

import msgspec
from hpack import huffman_constants as table

from tracerig.recorder import open_trace
from tracerig.recorder.capture import events
from tracerig.recorder.masking import Secrets
from tracerig.recorder.recording import Recording
from tracerig.tracefile.kinds import KINDS
from tracerig.tracefile.records import Run
from tracerig.tracefile.writer import Writer

# Of no known shape, so that only its place can give it away.
KEY = b"Zq7vK2mW9xR4tB8nL5cJ3hF6"
START_NS = 1_800_000_000 * 10**9
ROOT = 100
TRACERIG = [sys.executable, "-m", "tracerig"]


def tracerig(*arguments, **options):
    options.setdefault("stdin", None if "input" in options else subprocess.DEVNULL)
    return subprocess.run([*TRACERIG, *map(str, arguments)], capture_output=True, **options)


def stored(path):
    """All that can be read in a trace: its files' own bytes, and its rows and actions unpacked."""
    with open_trace(path) as trace:
        unpacked = [*(row.data for row in trace.rows()), *map(msgspec.json.encode, trace.actions())]
    # By another process: to close the file in this one would drop the locks of a writer.
    files = subprocess.run(["cat", *path.parent.glob(f"{path.name}*")], capture_output=True, check=True)
    return b"".join([files.stdout, *unpacked])


def leaks(data):
    """Whether five symbols of the key occur, plain or Huffman-coded at any bit offset."""
    bits = "".join(f"{byte:08b}" for byte in data)
    codes = [f"{table.REQUEST_CODES[c]:0{table.REQUEST_CODES_LENGTH[c]}b}" for c in KEY]
    return any(KEY[at : at + 5] in data or "".join(codes[at : at + 5]) in bits for at in range(len(KEY) - 4))


def chat_body(prompt="hello", model="model-a"):
    return json.dumps(
        {"model": model, "stream": True, "messages": [{"role": "user", "content": prompt}]}
    ).encode()


def request(body=None, path=b"/v1/chat/completions", headers=b""):
    body = chat_body() if body is None else body
    head = b"POST %s HTTP/1.1\r\nHost: llm.test:8443\r\nAuthorization: Bearer %s\r\n%s" % (path, KEY, headers)
    return head + b"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n" % len(body) + body


def chat_events(text="hi there", tool=None):
    delta = {"content": text}
    if tool:
        function = {"name": "shell", "arguments": json.dumps({"command": tool})}
        delta["tool_calls"] = [{"index": 0, "id": "call_1", "type": "function", "function": function}]
    last = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if tool else "stop"}
    chunks = [
        {"id": "reply-1", "model": "model-a-2", "choices": [{"index": 0, "delta": delta}]},
        {"choices": [last], "usage": {"prompt_tokens": 11, "completion_tokens": 7}},
    ]
    return b"".join(b"data: %s\n\n" % json.dumps(chunk).encode() for chunk in chunks)


def response(body=None, status=b"200 OK", kind=b"text/event-stream"):
    body = chat_events() if body is None else body
    head = b"HTTP/1.1 %s\r\nContent-Type: %s\r\nTransfer-Encoding: chunked\r\n\r\n" % (status, kind)
    return head + b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)


class ScriptedEngine:
    """Gives a recording the events that a test names, a millisecond apart."""

    def __init__(self, path, argv=(b"agent",)):
        run = Run(id="5e" * 16, name="agent", command=("agent",), tracer_version="0", start_ns=START_NS)
        self.writer = Writer(path, msgspec.structs.replace(run, captured=("rows", *KINDS)))
        self.recording = Recording(self.writer, Secrets({}))
        self.clock = count(START_NS, 1_000_000)
        self.streams = count(1)
        self.execute(ROOT, *argv)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.emit(events.Exited, ROOT, 0)
        self.recording.end(next(self.clock))
        self.writer.finish(next(self.clock), 0)
        self.writer.close()

    def emit(self, kind, *fields):
        self.recording.add([kind(next(self.clock), *fields)])

    def execute(self, pid, *argv):
        self.emit(events.Executed, pid, f"/bin/{argv[0].decode()}", argv)

    def spawn(self, pid, parent, *argv):
        self.emit(events.Forked, pid, parent)
        if argv:
            self.execute(pid, *argv)

    def open(self, pid=ROOT):
        self.emit(
            events.Opened, pid, stream := next(self.streams), "TlsUserSpace", "openssl", 8443, "192.0.2.1"
        )
        return stream

    def write(self, stream, data, pid=ROOT):
        self.emit(events.Data, pid, stream, "outbound", "SSL_write", data)

    def read(self, stream, data, pid=ROOT):
        self.emit(events.Data, pid, stream, "inbound", "SSL_read", data)

    def call(self, pid=ROOT, prompt="hello", text="hi there", tool=None):
        stream = self.open(pid)
        self.write(stream, request(chat_body(prompt)), pid)
        self.read(stream, response(chat_events(text, tool)), pid)
        self.emit(events.Closed, stream)
