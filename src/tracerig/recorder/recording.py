"""Turns the capture engine's events into a trace."""

from collections.abc import Iterable
from itertools import count

from msgspec.structs import replace

from tracerig.recorder.capture import events
from tracerig.recorder.channels import Channel
from tracerig.recorder.files import Files
from tracerig.recorder.masking import Secrets, mask_arguments, mask_text
from tracerig.recorder.naming import Clue
from tracerig.recorder.network import Network
from tracerig.recorder.processes import Process
from tracerig.recorder.scene import Scene
from tracerig.recorder.tools import Deed
from tracerig.tracefile.kinds.process import Exec
from tracerig.tracefile.records import Diagnostic
from tracerig.tracefile.writer import Writer

_MOST_UNLOCATED = 256


class Recording:
    def __init__(self, writer: Writer, secrets: Secrets, *, model_only: bool = False) -> None:
        self._writer = writer
        self._secrets = secrets
        self._scene = Scene(writer, secrets, model_only=model_only)
        self._files = Files(writer, secrets, self._scene.tools)
        self._network = Network(writer, secrets, self._scene.tools)
        # The pids of the MCP servers that are spoken to over stdio.
        self._servers: set[int] = set()
        # The channels that have had bytes since the texts of their open calls were last stored.
        self._fed: set[Channel] = set()
        self._processes: dict[int, Process] = {}
        # By the engine's stream numbers. A stream gets its channel with its first byte.
        self._opened: dict[int, events.Opened] = {}
        self._channels: dict[int, Channel] = {}
        # Closed before their socket was known, oldest first.
        self._unlocated: dict[int, Channel] = {}
        self._stream_ids = count(1)
        # The command itself. It adopts a process whose parent is not known.
        self._root: Process | None = None

    def add(self, batch: Iterable[events.Event]) -> None:
        for event in batch:
            if self._writer.failure:
                return
            try:
                self._add(event)
            except Exception as error:
                # The agent's life hangs on the tracer's, so a fault here may cost a stream but not the run.
                self._abandon(event, error)
        self._files.settle()
        self._fed = {channel for channel in self._fed if not channel.show_progress()}
        self._writer.commit_if_due()

    def count(self) -> None:
        """Bring the counts of the open streams up to date."""
        for channel in self._channels.values():
            channel.count()

    def end(self, time_ns: int) -> None:
        self.add([events.Closed(time_ns, stream) for stream in self._opened])
        self._files.settle(at_once=True)

    def _add(self, event: events.Event) -> None:
        match event:
            case events.Data() if event.stream in self._opened:
                if self._channel(event).is_replaced_by(event):
                    self._channels.pop(event.stream).close(event.time_ns)
                channel = self._channel(event)
                channel.add(event, self._process(event.pid, event.time_ns))
                self._fed.add(channel)
                if event.direction == "outbound":
                    self._network.named(self._opened[event.stream].socket, channel.host)
            case events.Touched():
                self._files.add(event, self._process(event.pid, event.time_ns))
            case events.Connecting():
                self._network.connecting(event, self._process(event.pid, event.time_ns))
            case events.Connected():
                self._network.connected(event)
            case events.Greeted():
                self._network.named(event.socket, event.host)
            case events.Disconnected():
                self._network.disconnected(event)
            case events.Piped():
                self._servers.add(event.pid)
                self._scene.mcp.piped(event, self._process(event.pid, event.time_ns))
            case events.Lost() if event.stream in self._opened:
                self._channel(event).add(event, self._process(event.pid, event.time_ns))
            case events.Skipped() if event.stream in self._opened:
                self._channel(event).skip(event.count)
            case events.Opened():
                self._opened[event.stream] = event
            case events.Located():
                self._locate(event)
            case events.Closed():
                self._opened.pop(event.stream, None)
                if closed := self._channels.pop(event.stream, None):
                    closed.close(event.time_ns)
                    if not closed.is_located:
                        self._unlocated[event.stream] = closed
                    if len(self._unlocated) > _MOST_UNLOCATED:
                        del self._unlocated[next(iter(self._unlocated))]
            case events.Forked():
                parent = self._processes.get(event.parent_pid) or self._root
                self._processes[event.pid] = Process(
                    self._writer, event.pid, event.time_ns, parent, event.parent_pid
                )
            case events.Executed():
                self._executed(event)
            case events.Exited() if event.pid in self._processes:
                self._exited(event)
            case events.Diagnostic():
                message = mask_text(event.message, self._secrets)
                self._writer.add_diagnostic(
                    Diagnostic(event.time_ns, event.pid, event.code, message, event.degrades)
                )

    def _executed(self, event: events.Executed) -> None:
        program = Exec(
            executable=mask_text(event.executable, self._secrets),
            argv=mask_arguments(event.argv, self._secrets),
        )
        before = self._process(event.pid, event.time_ns)
        self._files.replaced(before)
        self._processes[event.pid] = process = before.execute(event.time_ns, program)
        self._root = self._root or process
        assert process.top
        line = b" ".join(event.argv).decode(errors="replace")
        self._scene.tools.did(Deed(process.top, process, Clue("process", (line,))))

    def _exited(self, event: events.Exited) -> None:
        process = self._processes.pop(event.pid)
        process.end(event.time_ns, event.returncode)
        self._files.exited(process)
        if caused := process.first_caused():
            self._scene.tools.ended(caused)
        if event.pid in self._servers:
            self._servers.remove(event.pid)
            self._scene.mcp.exited(event.pid, event.time_ns)

    def _process(self, pid: int, time_ns: int) -> Process:
        if pid not in self._processes:
            self._processes[pid] = Process(self._writer, pid, time_ns, self._root)
        return self._processes[pid]

    def _channel(self, event: events.Data | events.Lost | events.Skipped) -> Channel:
        if event.stream not in self._channels:
            opened = replace(self._opened[event.stream], pid=event.pid)
            self._channels[event.stream] = Channel(self._scene, next(self._stream_ids), opened)
        return self._channels[event.stream]

    def _locate(self, event: events.Located) -> None:
        if opened := self._opened.get(event.stream):
            peer = {name: getattr(event, name) for name in ("server_port", "server_address", "server_host")}
            self._opened[event.stream] = replace(opened, **peer)
        if channel := self._channels.get(event.stream) or self._unlocated.pop(event.stream, None):
            channel.locate(event)

    def _abandon(self, event: events.Event, error: Exception) -> None:
        import traceback

        if isinstance(event, events.Data | events.Lost):
            self._opened.pop(event.stream, None)
            self._channels.pop(event.stream, None)
        # Not the error's text, which may quote bytes that were not masked yet.
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f"in {place.name}, line {place.lineno}, on a {type(event).__name__} event"
        cause = (
            "the tracer ran out of memory"
            if isinstance(error, MemoryError)
            else "this is a fault in tracerig"
        )
        message = f"{type(error).__name__} {where}; {cause}"
        self._writer.add_diagnostic(Diagnostic(event.time_ns, None, "recorder-fault", message, True))
