"""Owning a tree of child processes: its network, its environment, its deadline and its end."""

from tracerig.process.environment import clean_environment, python_module, require_startable, tracing
from tracerig.process.helper import entering
from tracerig.process.interrupts import interrupted_once
from tracerig.process.limits import TIME_SCALE, OutOfTime, read_time_scale, scale_environment
from tracerig.process.network import Network
from tracerig.process.output import Completed, complete, tail
from tracerig.process.spool import Spool
from tracerig.process.tree import Crew, Tree, raise_if_aborted, wait_any

__all__ = [
    "TIME_SCALE",
    "Completed",
    "Crew",
    "Network",
    "OutOfTime",
    "Spool",
    "Tree",
    "clean_environment",
    "complete",
    "entering",
    "interrupted_once",
    "python_module",
    "raise_if_aborted",
    "read_time_scale",
    "require_startable",
    "scale_environment",
    "tail",
    "tracing",
    "wait_any",
]
