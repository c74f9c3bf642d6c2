"""Patches probe points into code that has just been mapped, before any thread can run it."""

import mmap
from collections.abc import Sequence
from typing import NamedTuple

from iced_x86 import Instruction

from tracerig.recorder.capture import displace
from tracerig.recorder.capture._native import ffi, lib
from tracerig.recorder.capture.displace import JUMP_SIZE, CannotPatch
from tracerig.recorder.capture.maps import free_below, read_maps
from tracerig.recorder.capture.stubs import Stub
from tracerig.recorder.capture.watch import read_stopped
from tracerig.recorder.probes.plan import Point

_BREAKPOINT = b"\xcc"
_LONGEST_INSTRUCTION = 15
# Above the longest stub, and above what one breakpoint needs.
_STUB_BYTES, _STEP_BYTES = 1024, 48
# How far to look for jumps back into a function's first bytes when its size is not known.
_ASSUMED_SIZE = 1024
_REACH = 1 << 30
# The stubs' data: a page each for the ticket counter, the ring's address and shortcuts, then Go's table.
_RING_POINTER, _SHORTCUTS, _GO_TABLE = (pages * mmap.PAGESIZE for pages in (1, 2, 3))
_DATA_BYTES = _GO_TABLE + 64 * lib.SLOTS
_COUNT_RULES = {
    "returns-int": lib.COUNT_INT,
    "nspr": lib.COUNT_INT,
    "returns-ssize": lib.COUNT_SSIZE,
    "count-at-rcx": lib.COUNT_AT_RCX,
    "count-at-r8": lib.COUNT_AT_R8,
}
_GO_KINDS = {"inbound": lib.SITE_GO_READ, "outbound": lib.SITE_GO_WRITE, "control": lib.SITE_GO_CLOSE}


class Target(NamedTuple):
    address: int
    point: Point
    tag: int


def arm(tid: int, targets: Sequence[Target]) -> list[str]:
    """Patch the stopped process. Returns a complaint for each point that was left alone."""
    size = sum(_STUB_BYTES + _STEP_BYTES * len(target.point.returns) for target in targets)
    size += -size % mmap.PAGESIZE
    addresses = sorted(target.address for target in targets)
    counter = _allocate(tid, addresses[0], size)
    stub = Stub(counter + _DATA_BYTES)
    patches, complaints = [], []
    for target in targets:
        crowded = any(0 < other - target.address < JUMP_SIZE for other in addresses)
        patch = _Patch(stub, target, counter)
        try:
            patch.build(may_jump=not crowded)
        except CannotPatch as error:
            # A candidate is only a guess. If it mattered, its connection is left without plaintext.
            # One that guards a way around the probes is no guess, and nothing else would tell.
            if target.point.convention != "candidate" or target.point.direction == "control":
                complaints.append(f"{target.point.symbol}: {error}")
        else:
            patches.append(patch)
    # The stubs first: nothing may lead into them until they are there.
    _write(stub.address, bytes(stub.code))
    for patch in patches:
        patch.apply()
    return complaints


def _allocate(tid: int, near: int, size: int) -> int:
    """The writable data, then `size` bytes of code, all within a jump's reach."""
    # Another thread may take a place between the reading of the map and the mapping.
    for place in free_below(read_maps(tid), near, _DATA_BYTES + size):
        code = place + _DATA_BYTES
        if (
            near - place < _REACH
            and lib.stopped_map(code, size, mmap.PROT_READ | mmap.PROT_EXEC) == code
            and lib.stopped_map(place, _DATA_BYTES, mmap.PROT_READ | mmap.PROT_WRITE) == place
        ):
            return place
    raise CannotPatch("no memory could be mapped near its code")


def _write(address: int, code: bytes) -> None:
    if not lib.stopped_write(address, code, len(code)):
        raise CannotPatch("its memory could not be written")


class _Patch:
    """All that one point needs. Nothing touches the process until `apply`."""

    def __init__(self, stub: Stub, target: Target, counter: int) -> None:
        self._stub = stub
        self._target = target
        self._counter = counter
        self._sites: list[dict[str, int]] = []
        self._writes: dict[int, bytes] = {}

    def build(self, *, may_jump: bool) -> None:
        address, point, _ = self._target
        if point.convention == "go":
            self._go()
            return
        code = read_stopped(address, max(point.size or _ASSUMED_SIZE, _LONGEST_INSTRUCTION))
        first = displace.under_breakpoint(code, address)
        # A breakpoint is safe at any instruction, so a guess of unknown extent gets one.
        may_jump &= bool(point.size) or point.convention != "candidate"
        covered = displace.under_jump(code[: point.size or None], address) if may_jump else None
        original = self._copy(covered or first)
        if point.convention == "candidate" and not covered:
            self._candidate_by_breakpoint(original, code[0])
            return
        entry = self._stub.here
        if point.convention == "candidate":
            entry = self._candidate(original)
        elif point.convention == "close":
            self._site(lib.SITE_CLOSE, self._stub.stop())
            self._stub.jump(original)
        else:
            self._transfer(original)
        if covered:
            self._jump(address, entry)
        else:
            self._breakpoint(lib.SITE_DETOUR, address, entry)

    def apply(self) -> None:
        for site in self._sites:
            lib.stopped_add_site(ffi.new("Site *", site))
        for address, code in self._writes.items():
            _write(address, code)

    def _copy(self, instructions: list[Instruction], then: int | None = None) -> int:
        """An address at which the function runs as if it had not been patched, or these and `then` that."""
        start = self._stub.here
        self._stub.code += displace.moved(instructions, start)
        self._stub.jump(then or instructions[-1].next_ip)
        return start

    def _site(self, kind: int, address: int, **fields: int) -> None:
        function, _, tag = self._target
        self._sites.append({"kind": kind, "address": address, "function": function, "tag": tag, **fields})

    def _jump(self, address: int, target: int) -> None:
        jump = Stub(address)
        jump.jump(target)
        self._writes[address] = bytes(jump.code)

    def _breakpoint(self, kind: int, address: int, resume: int, **fields: int) -> None:
        self._site(kind, address + len(_BREAKPOINT), resume=resume, **fields)
        self._writes[address] = _BREAKPOINT

    def _transfer(self, original: int) -> None:
        point = self._target.point
        fields = {
            "count": _COUNT_RULES[point.convention],
            "nspr": point.convention == "nspr",
            "flags_in_rcx": point.symbol == "PR_Recv",
        }
        if point.direction == "inbound":
            self._read(original, **fields)
        else:
            self._site(lib.SITE_WRITE_ENTRY, self._stub.stop(), **fields)
            self._site(lib.SITE_WRITE_RETURN, self._stub.wrap(original, self._counter), **fields)

    def _read(self, function: int, **fields: int) -> None:
        self._stub.call(function, self._counter, only_if_positive=True)
        # Only at a stop can NSPR's plaintext be told from its files and its ciphertext.
        if not fields.get("nspr"):
            pointer = self._counter + _RING_POINTER
            start, end = self._stub.copy_and_return(pointer, fields["count"])
            fields |= {"ring_pointer": pointer, "copy_start": start, "copy_end": end}
        self._site(lib.SITE_READ_RETURN, self._stub.stop_and_return(), **fields)

    def _reporter(self) -> int:
        """A function (connection, address, length) that reports those bytes as read, and returns length."""
        in_place = self._stub.here
        self._stub.return_length()
        entry = self._stub.here
        self._read(in_place, count=lib.COUNT_SSIZE)
        return entry

    def _candidate(self, original: int) -> int:
        """Returns its entry: a short jump, whose one byte chooses a stop, no stop, or a shortcut."""
        stub, table = self._stub, self._counter + _SHORTCUTS
        report = self._reporter()
        entry = stub.here
        stub.switch()
        watched = stub.here
        seen = stub.stop()
        fields = {"table": table, "retire_address": watched - 1, "retire_byte": stub.here - watched}
        stub.jump(original)
        fields["shortcut_byte"] = stub.here - watched
        stub.take_shortcut(table, original, report, otherwise=watched)
        self._site(lib.SITE_CANDIDATE, seen, wrapped=stub.here, **fields)
        stub.leave_stop()
        self._site(lib.SITE_CANDIDATE_RETURN, stub.wrap(original, self._counter))
        return entry

    def _candidate_by_breakpoint(self, original: int, first_byte: int) -> None:
        address = self._target.address
        fields = {"wrapped": self._stub.here, "retire_address": address, "retire_byte": first_byte}
        self._breakpoint(lib.SITE_CANDIDATE, address, original, **fields)
        self._site(lib.SITE_CANDIDATE_RETURN, self._stub.wrap(original, self._counter))

    def _go(self) -> None:
        address, point, _ = self._target
        if point.body is None or (point.direction != "control" and not point.returns):
            raise CannotPatch("its plan lacks the body or the returns")
        body = address + point.body - point.offset
        kind = _GO_KINDS[point.direction]
        rest = read_stopped(body, address + point.size - body)
        returns = [address + offset - point.offset for offset in point.returns]
        if kind == lib.SITE_GO_READ and (covered := displace.under_jump(rest, body)):
            self._go_read(covered, rest, returns)
            return
        self._go_breakpoint(kind, body)
        for end in () if kind == lib.SITE_GO_CLOSE else returns:
            self._go_breakpoint(lib.SITE_GO_RETURN, end)

    def _go_read(self, covered: list[Instruction], body: bytes, returns: list[int]) -> None:
        stub, start, table = self._stub, covered[0].ip, self._counter + _GO_TABLE
        original = self._copy(covered)
        self._jump(start, stub.here)
        stub.note_go_call(table, original)
        self._site(lib.SITE_GO_READ, stub.breakpoint(), resume=original, table=table)

        report = self._reporter()
        ending = stub.here
        stub.end_go_read(table, report)
        seen = stub.breakpoint()
        self._site(lib.SITE_GO_RETURN, seen, resume=seen, table=table)
        stub.add("c3")  # ret
        for end in returns:
            if epilogue := displace.before_return(body, start, end):
                self._jump(epilogue[0].ip, self._copy(epilogue, then=ending))
            else:
                self._go_breakpoint(lib.SITE_GO_RETURN, end)

    def _go_breakpoint(self, kind: int, address: int) -> None:
        instructions = displace.under_breakpoint(read_stopped(address, _LONGEST_INSTRUCTION), address)
        self._breakpoint(kind, address, self._copy(instructions), table=self._counter + _GO_TABLE)
