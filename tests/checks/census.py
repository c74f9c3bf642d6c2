"""The made-up run of helpers.py, with a census and with all that a tracer can say of its processes."""

from msgspec.structs import replace

from tests.checks.helpers import MARKER, PID, TOOL_PID, changing, run
from tracerig.model.census import Arguments, Census, Exec, Process
from tracerig.model.evidence import Program

KEEPER = 4000
COMMAND, TOOL = ("agent", f"Say {MARKER}"), ("sh", "-c", "echo ran")


def ran(executable, *argv, time_ns=1000, **more):
    name = executable.rpartition("/")[2]
    return Exec(time_ns=time_ns, name=name, executable=executable, arguments=Arguments(argv), **more)


def process(pid, parent, *execs, start_ns=1000, end_ns=2000, exit_code=0):
    return Process(pid=pid, parent=parent, start_ns=start_ns, end_ns=end_ns, exit_code=exit_code, execs=execs)


def watched_run(*conversations, **options):
    subject = run(*conversations, **options)
    processes = (
        process(KEEPER + 1, None, ran("/usr/bin/wrapper", "wrapper", *COMMAND), end_ns=3000),
        process(PID, 0, ran("/usr/bin/agent", *COMMAND, command=True)),
        process(TOOL_PID, 1, ran("/bin/sh", *TOOL), end_ns=1900),
    )
    for name, executable, argv, parent in (
        ("exec", "/usr/bin/agent", COMMAND, KEEPER + 1),
        ("tool", "/bin/sh", TOOL, PID),
    ):
        program = Program(executable=executable, argv=argv, parent_pid=parent, exit_code=0)
        subject = changing(subject, name, program=program, start_ns=1000, end_ns=2000)
    return replace(subject, census=Census(version=1, command=COMMAND, processes=processes, keeper_pid=KEEPER))
