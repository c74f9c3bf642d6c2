"""Runs small real programs under the engine, against a server that remembers what it saw."""

import ast
import os
import socket
import ssl
import subprocess
import sys
import textwrap
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import trustme
from elftools.elf.elffile import ELFFile

from tracerig.recorder.capture import Capture
from tracerig.recorder.capture.events import Closed, Data, Diagnostic, Opened
from tracerig.recorder.probes import plans_for
from tracerig.recorder.probes.plan import Plan, Point

PROGRAMS = Path(__file__).with_name("programs")
ENVIRONMENT = {"PATH": os.environ["PATH"], "PYTHONPATH": str(PROGRAMS), "PYTHONDONTWRITEBYTECODE": "1"}


def tls_server_context():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
    return context


def find_plans(path, executable):
    return plans_for(path)


def plan_of(program, convention="returns-ssize", sized=True, **directions):
    """A plan with a point on each named function of the program."""
    points = []
    with open(program, "rb") as file:
        elf = ELFFile(file)
        for name, direction in directions.items():
            [symbol] = elf.get_section_by_name(".symtab").get_symbol_by_name(name)
            [offset] = elf.address_offsets(symbol["st_value"])
            size = symbol["st_size"] * sized
            points.append(
                Point(symbol=name, offset=offset, direction=direction, convention=convention, size=size)
            )
    return Plan(
        library="openssl", resolver="test", source="executable", path=str(program), points=tuple(points)
    )


def python(source, *arguments):
    """The command that runs this source, with programs/client.py's names at hand."""
    return [
        sys.executable,
        "-S",
        "-c",
        "from client import *\n" + textwrap.dedent(source),
        *map(str, arguments),
    ]


def await_state(pid, status):
    """The kernel has no event for a change in the state of a process that is not our child."""
    while psutil.Process(pid).status() != status:
        time.sleep(0.001)


def tracer(argv):
    """The command that traces `argv` from a process of its own."""
    return [sys.executable, str(PROGRAMS / "tracer.py"), *map(str, argv)]


def run_tracer(argv, *, descriptors=None, unprivileged=False, **options):
    """Runs that command, and returns its report."""
    command = tracer(argv)
    if descriptors:
        command = ["sh", "-c", f'ulimit -n {descriptors}; exec "$@"', "sh", *command]
    if unprivileged and os.getuid() == 0:
        # Root can read any process's memory, which would hide what these tests are after.
        command = ["setpriv", "--bounding-set=-all", "--inh-caps=-all", *command]
    done = subprocess.run(command, env=os.environ | ENVIRONMENT, stderr=subprocess.PIPE, text=True, **options)
    assert done.returncode == 0, done.stderr
    return ast.literal_eval(done.stderr.splitlines()[-1])


@dataclass
class Trace:
    events: list
    returncode: int

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def streams(self, source=None):
        """Each stream's outbound and inbound bytes, sorted."""
        sides = {
            opened.stream: {"outbound": [], "inbound": []}
            for opened in self.of(Opened)
            if source in (None, opened.source)
        }
        for data in self.of(Data):
            if data.stream in sides:
                sides[data.stream][data.direction].append(data.data)
        return sorted((b"".join(side["outbound"]), b"".join(side["inbound"])) for side in sides.values())

    @property
    def degraded(self):
        return [diagnostic for diagnostic in self.of(Diagnostic) if diagnostic.degrades]

    def assert_equals(self, server, connections):
        assert (self.returncode, self.degraded) == (0, [])
        assert len(server.exchanges()) == connections
        assert self.streams() == server.exchanges()


def trace(argv, resolver=find_plans, watch=None):
    with Capture([str(word) for word in argv], resolver, env=ENVIRONMENT, watch=watch) as capture:
        result = Trace([event for batch in capture for event in batch], capture.returncode)
    opened, closed = ([event.stream for event in result.of(kind)] for kind in (Opened, Closed))
    assert sorted(closed) == opened == sorted(set(opened))
    return result


@dataclass
class Server:
    """Plain or TLS, by the first byte. To a line that ends in a count it answers that many lines, one
    to a TLS record, then `end`. After `CONNECT` it starts over; a greeting is sent before anything."""

    context: ssl.SSLContext
    greeting: bytes = b""
    # A Unix socket to listen on, in place of a port.
    path: Path | None = None
    _exchanges: list = field(default_factory=list)
    _threads: list = field(default_factory=list)

    def __enter__(self):
        address, family = (
            (str(self.path), socket.AF_UNIX) if self.path else (("127.0.0.1", 0), socket.AF_INET)
        )
        self._listener = socket.create_server(address, family=family, backlog=512)
        self.port = None if self.path else self._listener.getsockname()[1]
        self._acceptor = threading.Thread(target=self._accept)
        self._acceptor.start()
        return self

    def __exit__(self, *exception):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        self._listener.close()

    def exchanges(self):
        """What each connection received and sent, sorted. The clients must have ended."""
        for thread in self._threads:
            thread.join()
        return sorted((b"".join(received), b"".join(sent)) for received, sent in self._exchanges if received)

    def _accept(self):
        while True:
            try:
                connection, _ = self._listener.accept()
            except OSError:
                return
            thread = threading.Thread(target=self._serve, args=(connection,), daemon=True)
            thread.start()
            self._threads.append(thread)

    def _serve(self, connection):
        received, sent = [], [self.greeting]
        self._exchanges.append((received, sent))
        try:
            if self.port:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.sendall(self.greeting)
            if connection.recv(1, socket.MSG_PEEK) == b"\x16":
                connection = self.context.wrap_socket(connection, server_side=True)
            with connection.makefile("rb") as lines:
                for line in lines:
                    received.append(line)
                    last = line.rpartition(b" ")[2].strip()
                    count = int(last) if last.isdigit() else 0
                    for reply in [
                        *(b"%d of %s\n" % (n, line[:16].hex().encode()) for n in range(count)),
                        b"end\n",
                    ]:
                        connection.sendall(reply)
                        sent.append(reply)
                    if line.startswith(b"CONNECT"):
                        return self._serve(connection)
        except OSError:
            pass  # the client left without a goodbye
        finally:
            connection.close()
        return None
