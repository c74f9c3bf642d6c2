"""What a run left changed on disk, and whom it contacted."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct

from tracerig.model.evidence import Change
from tracerig.tracefile.kinds.file import FileAccess, is_under
from tracerig.tracefile.kinds.net import Connection
from tracerig.tracefile.reader import Trace
from tracerig.tracefile.records import Action


class File(Struct, frozen=True, kw_only=True):
    path: str
    change: Change
    # Of the last process that touched it, and of the tool call that this was inferred to serve.
    pid: int
    tool_call_id: str | None
    source: str | None = None
    # It lies where programs keep their own settings, logs and caches, and no tool's arguments name it.
    own: bool = False
    action: int


class Host(Struct, kw_only=True):
    host: str | None
    address: str
    port: int
    # All attempts. The next two count some of them.
    connections: int = 0
    refused: int = 0
    failed: int = 0
    sent: int | None = None
    received: int | None = None


class _State(NamedTuple):
    existed: bool
    present: bool
    # The path that its content had when the run began, if it had one.
    origin: str | None
    action: Action | None = None
    folder: bool = False


def file_actions(trace: Trace) -> list[tuple[Action, FileAccess]]:
    """In the order in which they happened, which their ids keep."""
    found = (each for kind in ("file.read", "file.write", "file.modify") for each in trace.actions(kind))
    ordered = sorted(found, key=lambda action: action.id)
    return [(action, action.detail) for action in ordered if isinstance(action.detail, FileAccess)]


def net_effect(
    accesses: Iterable[tuple[Action, FileAccess]], describe: Callable[[Action, str, Change, str | None], File]
) -> Iterator[File]:
    """A file that was only read is listed as read. A folder is listed only if it was renamed."""
    states: dict[str, _State] = {}
    reads: dict[str, Action] = {}
    for action, access in accesses:
        if access.change == "read" and not access.error:
            reads.setdefault(access.path, action)
        elif access.change != "opened" and not access.error:
            _apply(states, action, access)
    moved = {state.origin for state in states.values() if state.present and not state.existed}
    for path, state in states.items():
        assert state.action
        left = state.origin is not None and state.origin != path and not states[state.origin].present
        if state.present and not state.existed and left:
            yield describe(state.action, path, "renamed", state.origin)
        elif state.folder:
            continue
        elif state.present:
            yield describe(state.action, path, "modified" if state.existed else "created", None)
        elif state.existed and path not in moved:
            yield describe(state.action, path, "deleted", None)
    yield from (describe(action, path, "read", None) for path, action in reads.items() if path not in states)


def _apply(states: dict[str, _State], action: Action, access: FileAccess) -> None:
    def state_of(path: str, existed: bool) -> _State:
        return states.get(path) or _State(existed, existed, path if existed else None)

    def move(source: str, target: str, replaced: bool, by: Action | None, folder: bool) -> None:
        old = state_of(source, True)
        states[source] = _State(old.existed, False, None, by, folder)
        states[target] = _State(state_of(target, replaced).existed, True, old.origin, by, folder)

    if access.source is None:
        before = state_of(access.path, access.change != "created")
        present = access.change != "deleted"
        origin = before.origin if present else None
        states[access.path] = _State(before.existed, present, origin, action, access.folder)
        return
    for path, state in list(states.items()) if access.folder else ():
        if state.present and path != access.source and is_under(path, access.source):
            move(path, access.path + path.removeprefix(access.source), False, state.action, state.folder)
    move(access.source, access.path, access.replaced, action, access.folder)


def hosts_of(connections: Iterable[Connection]) -> list[Host]:
    hosts: dict[object, Host] = {}
    for each in connections:
        key = each.host, each.address, each.port
        host = hosts.setdefault(key, Host(host=each.host, address=each.address, port=each.port))
        host.connections += 1
        host.refused += each.outcome == "refused"
        host.failed += each.outcome == "failed"
        if each.sent is not None and each.received is not None:
            host.sent, host.received = (host.sent or 0) + each.sent, (host.received or 0) + each.received
    return list(hosts.values())
