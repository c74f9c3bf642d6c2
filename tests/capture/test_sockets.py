"""Plain TCP: every byte is captured, or the trace says that it was not."""

import socket
import subprocess
import time

import pytest

from tests.capture.helpers import ENVIRONMENT, Server, Trace, find_plans, python, run_tracer, trace
from tracerig.recorder.capture import Capture
from tracerig.recorder.capture.events import Data, Lost, Opened

EXCHANGES = {
    "send-recv": "ask(c)",
    "write-read": "os.write(fd, b'GET a 3\\n'); drain(lambda size: os.read(fd, size))",
    "vectors": """
        os.writev(fd, [b'GET ', b'', b'b\\n'])
        assert os.readv(fd, [bytearray(1), bytearray(99)]) == 4
    """,
    "messages": "c.sendmsg([b'GET', b' c 3\\n']); drain(lambda size: c.recvmsg(size)[0])",
    "peek": "c.send(b'GET d\\n'); c.recv(2, socket.MSG_PEEK); drain(c.recv)",
    "short-writes": """
        c.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 32768)
        c.settimeout(60)
        ask(c, 'POST ' + os.urandom(1_000_000).hex() + ' 3')
    """,
    "dup": "copy = c.dup(); c.close(); ask(copy)",
    "dup2": """
        os.dup2(fd, 7); c.close()
        os.write(7, b'GET e 3\\n'); drain(lambda size: os.read(7, size))
        os.dup2(os.open('/dev/zero', os.O_RDWR), 7)
        os.write(7, os.read(7, 9))
    """,
    "fork-reads": """
        if os.fork() == 0:
            drain(c.recv); os._exit(0)
        c.send(b'GET f 3\\n'); os.wait()
    """,
    "exec-inherits": """
        os.dup2(fd, 0); os.dup2(fd, 1)
        os.execvp('sh', ['sh', '-c', 'echo GET g; read reply'])
    """,
    "reader-asleep-first": """
        reader = threading.Thread(target=drain, args=(c.recv,))
        reader.start()
        state = f'/proc/self/task/{reader.native_id}/syscall'
        while not open(state).read().startswith('45 '): os.sched_yield()
        c.send(b'GET h 3\\n'); reader.join()
    """,
    "body-like-a-handshake": "c.send(b'POST '); c.send(bytes.fromhex('160301002001000a')); drain(c.recv)",
    "number-reused-by-a-file": """
        ask(c); c.close()
        os.dup2(os.open('/dev/zero', os.O_RDWR), fd)
        os.write(fd, os.read(fd, 9))
    """,
}


def with_connection(source, port):
    """With libssl loaded, a socket might be TLS, so its reads are not trapped from the start."""
    setup = "import ssl, textwrap; c = connect(); fd = c.fileno(); exec(textwrap.dedent(sys.argv[2]))"
    return python(setup, port, source)


@pytest.mark.parametrize("name", EXCHANGES)
def test_plain_bytes_are_complete(server, name):
    result = trace(with_connection(EXCHANGES[name], server.port))
    result.assert_equals(server, 1)
    [opened] = result.of(Opened)
    assert (opened.source, opened.library, opened.server_port) == ("Syscall", "socket-syscall", server.port)


def test_batched_messages_are_complete(server, compiled):
    result = trace([compiled("sockets"), "batches", server.port])
    result.assert_equals(server, 1)
    assert {data.symbol for data in result.of(Data)} == {"sendmmsg", "recvmmsg"}


def test_a_server_that_speaks_first_is_complete(server_context):
    with Server(server_context, greeting=b"hello end\n") as server:
        trace(with_connection("drain(c.recv); ask(c)", server.port)).assert_equals(server, 1)


def test_eight_threads_lose_nothing(server):
    source = "import ssl; in_threads(8, lambda number: ask(connect(), f'GET {number} 1000'))"
    trace(python(source, server.port)).assert_equals(server, 8)


@pytest.mark.parametrize(("limit", "count"), [(1024, 300), (256, 200)])
def test_more_connections_than_the_reserved_range_holds(server, limit, count):
    source = f"""
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, ({limit}, {limit}))
        context = tls_context()
        connections = [context.wrap_socket(connect()) if n % 4 == 0 else connect() for n in range({count})]
        for number, connection in enumerate(connections):
            ask(connection, f"GET {{number}} 2")
    """
    trace(python(source, server.port)).assert_equals(server, count)


@pytest.mark.parametrize(
    ("child", "parent"),
    [("echo GET first; read reply", "ask(connection)"), ("echo GET first", "drain(connection.recv)")],
    ids=["asks-again", "only-reads"],
)
def test_a_parent_reads_a_socket_that_its_child_was_first_to_write(server, child, parent):
    source = f"""
        import subprocess
        tls_context()  # with probes, a socket's reads are not trapped until it proves plain
        connection = connect()
        for _ in range(100):
            os.getppid()
        subprocess.run({child!r}, shell=True, stdin=connection, stdout=connection)
        {parent}
    """
    trace(python(source, server.port)).assert_equals(server, 1)


def test_a_socket_inherited_from_outside_is_followed(server):
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        report = run_tracer(["sh", "-c", "echo GET outside; read reply"], stdin=connection, stdout=connection)
    assert report == {"returncode": 0, "plaintext": b"GET outside\nend\n", "degraded": []}


def test_two_inherited_descriptors_of_one_socket_are_one_stream(server):
    with socket.create_connection(("127.0.0.1", server.port)) as connection, connection.dup() as copy:
        connection.set_inheritable(True)
        copy.set_inheritable(True)
        source = f"os.write({connection.fileno()}, b'GET outside\\n'); os.read({copy.fileno()}, 100)"
        result = trace(python(source))
    result.assert_equals(server, 1)


def test_a_socket_keeps_its_flags_and_works_with_select(server):
    source = """
        import select
        assert not os.get_inheritable(fd)
        assert select.select([], [fd], [])[1] == [fd]
        before = len(os.listdir('/proc/self/fd'))
        connect().close()
        assert len(os.listdir('/proc/self/fd')) == before
    """
    assert trace(with_connection(source, server.port)).returncode == 0


def test_sendfile_is_reported_as_lost(server, tmp_path):
    (tmp_path / "body").write_bytes(b"POST from a file\n")
    result = trace(with_connection(f"c.sendfile(open('{tmp_path}/body', 'rb')); drain(c.recv)", server.port))
    assert [(lost.direction, lost.count) for lost in result.of(Lost)] == [("outbound", 17)]
    assert "sendfile" in result.degraded[0].message
    assert result.streams() == [(b"", b"end\n")]


def test_io_uring_is_reported_as_lost(server, compiled):
    result = trace([compiled("sockets"), "ring", server.port])
    if result.returncode == 77:
        pytest.skip("io_uring is turned off here")
    assert [(lost.direction, lost.count) for lost in result.of(Lost)] == [("outbound", 12)]
    assert str(compiled("sockets")) in result.degraded[0].message


def test_32_bit_syscalls_are_reported(server, compiled):
    command = [compiled("sockets"), "32-bit", str(server.port)]
    if subprocess.run(command).returncode:
        pytest.skip("this kernel has no 32-bit syscalls")
    result = trace(command)
    [diagnostic] = result.degraded
    assert result.returncode == 0
    assert "32-bit" in diagnostic.message
    assert str(compiled("sockets")) in diagnostic.message


def test_a_socket_sent_to_another_process_is_reported(server):
    source = "ends = socket.socketpair(); socket.send_fds(ends[0], [b'x'], [fd])"
    [diagnostic] = trace(with_connection(source, server.port)).degraded
    assert diagnostic.code == "socket-not-followed"


def test_files_pipes_and_tls_reads_cause_no_stops(server):
    """Each stop is a voluntary context switch."""
    source = """
        import resource
        def stops(work):
            before = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
            for _ in range(1000): work()
            return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw - before
        ask(c); c.close()
        zero, (out, into) = os.open('/dev/zero', os.O_RDONLY), os.pipe()
        assert stops(lambda: (os.write(into, os.read(zero, 1)), os.read(out, 1))) < 50
        tls = secure()
        tls.send(b'GET burst 1000\\n')
        while not socket.socket.recv(tls, 1 << 20, socket.MSG_PEEK).count(b'\\x17\\x03\\x03') > 1000: pass
        assert 0 < (count := stops(lambda: tls.recv(99))) < 1100, count
    """
    assert trace(with_connection(source, server.port)).returncode == 0


GREETED = {
    "late": "cs = [connect() for _ in range(5)]; [os.getppid() for _ in range(99)]; [greeted(c) for c in cs]",
    "after-a-write-on-another": "cs = [connect() for _ in range(5)]; [greeted(c) for c in cs]",
    "by-new-threads": "cs = [connect() for _ in range(5)]; in_threads(5, lambda n: greeted(cs[n]))",
    "by-an-older-thread": """
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(1) as pool:
    pool.submit(int).result()
    for _ in range(5): pool.submit(greeted, connect()).result()
""",
}


@pytest.mark.parametrize("name", GREETED)
def test_greetings_are_complete_whoever_reads_them_and_when(server_context, name):
    source = f"import ssl\ndef greeted(c): drain(c.recv); ask(c)\n{GREETED[name]}"
    with Server(server_context, greeting=b"hello end\n") as server:
        trace(python(source, server.port)).assert_equals(server, 5)


def test_a_flood_holds_up_only_its_own_thread(server, tmp_path):
    """The consumer takes nothing until the other process has had its reply."""
    source = """
        import time
        if not (child := os.fork()):
            c = connect()
            for _ in range(40):
                c.sendall(b"POST " + b"x" * 500_000)
            ask(c, "")
            os._exit(0)
        held = 0
        while held < 20:
            time.sleep(0.01)
            held = held + 1 if open(f"/proc/{child}/stat").read().split()[2] == "t" else 0
        ask(connect(), "GET beside 50")
        os.mkdir(sys.argv[2])
        os.wait()
    """
    with Capture(python(source, server.port, tmp_path / "done"), find_plans, env=ENVIRONMENT) as capture:
        while not (tmp_path / "done").exists():
            time.sleep(0.01)
        result = Trace([event for batch in capture for event in batch], capture.returncode)
    result.assert_equals(server, 2)
