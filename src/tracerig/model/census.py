"""The truth about processes: what the kernel said of one run's tree. Times are Unix nanoseconds."""

from typing import Literal

from msgspec import Struct

# The kernel keeps this many bytes of the name by which a program was run.
NAME_BYTES = 15
# Written over a key in an argument, byte for byte.
BLOT = "*"


class Launch(Struct, frozen=True, kw_only=True):
    """A process that is held, and will run the command or, if `wrapped`, a tracer's wrapper around it."""

    pid: int
    command: tuple[str, ...]
    wrapped: bool = False
    daemon_pid: int | None = None
    helper_names: tuple[str, ...] = ()


class Arguments(Struct, frozen=True, omit_defaults=True):
    """Only what is certain, since a program can write over its arguments before they are read."""

    # All of them, the program's name first.
    whole: tuple[str, ...] | None = None
    # The program may be a script, before whose name the kernel puts the interpreter and its option.
    script: bool = False
    # Without `whole`: some of them, in order, and the bytes that all take with a NUL after each.
    some: tuple[str, ...] = ()
    size: int | None = None


class Exec(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One program that a process ran."""

    time_ns: int
    # The start of the last part of the path that was run, which may be a link's or a script's.
    name: str
    # The file that was mapped, which for a script is its interpreter. Empty if it was killed before that.
    executable: str = ""
    arguments: Arguments = Arguments()
    # It was seen to do something. Otherwise it may have been killed before a tracer could hear of it.
    ran: bool = True
    # It is the case's command. What came before it, and beside it, is the tracer's wrapper.
    command: bool = False


class Process(Struct, frozen=True, kw_only=True, omit_defaults=True):
    pid: int
    # The process that forked it, by its place in the census. None for the first.
    parent: int | None = None
    # Its parent as the kernel had it when it ended, which for an orphan is another.
    last_parent_pid: int | None = None
    start_ns: int
    end_ns: int | None = None
    # A signal is its number negated. None where the kernel did not say.
    exit_code: int | None = None
    execs: tuple[Exec, ...] = ()


class File(Struct, frozen=True, omit_defaults=True):
    """What a path led to when the run had ended."""

    target: str
    # It is no ELF file, so it runs through an interpreter.
    script: bool = False
    # It is setuid, setgid, capable or unreadable. The kernel reports nothing from the exec of such a file on.
    privileged: bool = False


class Census(Struct, frozen=True, kw_only=True):
    version: Literal[1]
    command: tuple[str, ...]
    # The process that ran the command, if no wrapper came between.
    command_pid: int | None = None
    # Every process of the tree, the tracer's wrapper too, in the order of their forks. With a gap, none.
    processes: tuple[Process, ...] = ()
    # Why the processes could not be listed.
    gap: str | None = None
    # The suite's process above the tree, which adopts its orphans.
    keeper_pid: int | None = None
    # The arguments of the first process while it was held, which a tracer that attached to it may report.
    held: tuple[str, ...] = ()
    # The tracer's daemon and its children, which are outside the tree.
    helper_pids: tuple[int, ...] = ()
    # The programs that the tracer says it runs inside the tree.
    helper_names: tuple[str, ...] = ()
    # Each executable that the evidence names and that exists.
    files: dict[str, File] = {}


def kernel_name(path: str) -> str:
    """What the kernel calls a program that is run by this path."""
    return path.rpartition("/")[2].encode(errors="replace")[:NAME_BYTES].decode(errors="replace")
