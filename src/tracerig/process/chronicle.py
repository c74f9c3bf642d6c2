"""From the kernel's records, and readings that raced with them, to processes of which all is certain."""

import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from tracerig.model.census import NAME_BYTES, Arguments, Exec, Process, kernel_name
from tracerig.process.perf import Record
from tracerig.process.readings import CommandLine, Status

# An interpreter and its option come before a script's name, and that interpreter may be a script too.
_SCRIPT_PLACES = range(1, 5)


@dataclass(eq=False)
class _Program:
    time: int
    name: bytes
    # The files of which it mapped code, each with when it first did.
    mapped: dict[bytes, int] = field(default_factory=dict)
    ran: bool = False
    renamed: bool = False
    read: CommandLine | None = None

    def was_read_before_it_ran(self) -> bool:
        """The kernel maps the program and then its loader, which runs none of it until libc is mapped."""
        files = [(os.path.basename(path), when) for path, when in self.mapped.items()]
        return any(name.startswith(b"ld-") for name, _ in files[1:2]) and any(
            name.startswith((b"libc.so", b"libc-2.")) and self.read and self.read.ended < when
            for name, when in files[2:]
        )


@dataclass
class _Life:
    pid: int
    parent: int | None
    start: int
    threads: set[int]
    programs: list[_Program] = field(default_factory=list)
    end: int | None = None
    last_parent_pid: int | None = None
    outlived_its_first_thread: bool = False
    exit_code: int | None = None


class Chronicle:
    def __init__(self, pid: int, start: int, records: Iterable[Record]) -> None:
        self._lives = [_Life(pid, None, start, {pid})]
        # A pid can be used again. These are the places of its lives, in order.
        self._places: dict[int, list[int]] = defaultdict(list, {pid: [0]})
        for record in sorted(records):
            self._enter(record)

    def add_command_line(self, read: CommandLine) -> None:
        """It counts only if one program had the pid from the start of the reading to its end."""
        if (life := self._latest(read.pid, read.began)) and read.ended < (life.end or read.ended + 1):
            first, last = (
                bisect_right(life.programs, when, key=lambda each: each.time)
                for when in (read.began, read.ended)
            )
            if first == last > 0:
                life.programs[first - 1].read = life.programs[first - 1].read or read

    def add_status(self, status: Status) -> None:
        life = self._latest(status.pid, status.opened)
        # The kernel may give the first thread's own status, which is 0 if it left the others to run on.
        if life and (status.exit_code or not life.outlived_its_first_thread):
            life.exit_code = status.exit_code

    def processes(
        self, command: Sequence[str], words: Collection[str], *, wrapped: bool, epoch: int
    ) -> tuple[Process, ...]:
        """`words` are other texts that are expected as arguments. `epoch` turns a time into Unix time."""
        programs = sorted(
            (each for life in self._lives for each in life.programs), key=lambda each: each.time
        )
        read = {each: _arguments(each, command, words) for each in programs}
        chosen = _find_command(programs[1:], read, command) if wrapped else next(iter(programs), None)
        if chosen and not wrapped and read[chosen].whole is None:
            read[chosen] = Arguments(tuple(command), script=True)

        def described(life: _Life, program: _Program) -> Exec:
            exited = life.exit_code is not None and life.exit_code >= 0
            return Exec(
                time_ns=program.time + epoch,
                name=_text(program.name),
                executable=_text(next(iter(program.mapped), b"")),
                arguments=read[program],
                ran=program.ran or len(program.mapped) > 2 or exited,
                command=program is chosen,
            )

        return tuple(
            Process(
                pid=life.pid,
                parent=life.parent,
                last_parent_pid=life.last_parent_pid,
                start_ns=life.start + epoch,
                end_ns=life.end and life.end + epoch,
                exit_code=life.exit_code,
                execs=tuple(described(life, program) for program in life.programs),
            )
            for life in self._lives
        )

    def _enter(self, record: Record) -> None:
        places = self._places[record.parent_pid if record.kind == "fork" else record.pid]
        if not places:
            return
        life = self._lives[places[-1]]
        program = life.programs[-1] if life.programs else _Program(0, b"")
        program.ran |= record.kind in ("fork", "exec", "rename")
        match record.kind:
            case "fork" if record.pid == record.tid:
                self._lives.append(_Life(record.pid, places[-1], record.time, {record.pid}))
                self._places[record.pid].append(len(self._lives) - 1)
            case "fork":
                life.threads.add(record.tid)
            case "exec":
                # Whichever thread made it, that is now the first and only one.
                life.threads, life.outlived_its_first_thread = {record.pid}, False
                life.programs.append(_Program(record.time, record.text))
            case "rename":
                program.renamed |= record.pid == record.tid
            case "map":
                program.mapped.setdefault(record.text, record.time)
            case "exit":
                life.threads.discard(record.tid)
                life.outlived_its_first_thread |= record.tid != record.pid and record.pid not in life.threads
                if not life.threads:
                    life.end, life.last_parent_pid = record.time, record.parent_pid

    def _latest(self, pid: int, before: int) -> _Life | None:
        lives = (self._lives[place] for place in reversed(self._places[pid]))
        return next((each for each in lives if each.start < before), None)


def _arguments(program: _Program, command: Sequence[str], words: Collection[str]) -> Arguments:
    read = program.read
    if read is None or read.size != len(read.data) or not read.data.endswith(b"\0"):
        return Arguments()
    raw = read.data[:-1].split(b"\0")
    named = [at for at, each in enumerate(raw) if os.path.basename(each)[:NAME_BYTES] == program.name]
    # A first argument with the program's name is its own, unless a script is named like its interpreter.
    script = next((at for at in named if at in _SCRIPT_PLACES[: 2 if 0 in named else None]), 0)
    argv = tuple(map(_text, raw[script:]))
    # What a program writes over its arguments does not come out as the end of the case's own command.
    expected = argv[1:] == tuple(command[max(len(command) + 1 - len(argv), 0) :])
    expected &= script in named and (len(argv) > 1 or not program.renamed)
    if expected or program.was_read_before_it_ran():
        return Arguments(argv, script=bool(script))
    # A title hides whether this was a script, to whose arguments the kernel has added.
    titled = program.renamed or not raw[-1] or raw[-1].endswith(b"  ")
    some = tuple(each for each in argv[1:] if each and (each in command or each in words))
    return Arguments(some=some, size=None if script or titled else read.size)


def _find_command(
    programs: list[_Program], read: dict[_Program, Arguments], command: Sequence[str]
) -> _Program | None:
    """The first program with the command's name and arguments, or else the only one that may have them."""
    size = sum(len(os.fsencode(each)) + 1 for each in command)
    named = [each for each in programs if _text(each.name) == kernel_name(command[0])]
    sure = [each for each in named if (whole := read[each].whole) and whole[1:] == tuple(command[1:])]
    unread = [each for each in named if read[each].whole is None and read[each].size in (None, size)]
    return sure[0] if sure else unread[0] if len(unread) == 1 else None


def _text(data: bytes) -> str:
    return data.decode(errors="replace")
