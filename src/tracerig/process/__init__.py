"""Owning a tree of child processes: its network, its environment, its deadline and its end."""

from tracerig.process.environment import clean_environment
from tracerig.process.network import Network
from tracerig.process.output import Completed, complete, tail
from tracerig.process.tree import Tree, aborting, wait_any

__all__ = ["Completed", "Network", "Tree", "aborting", "clean_environment", "complete", "tail", "wait_any"]
