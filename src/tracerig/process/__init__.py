"""Owning a tree of child processes: its network, its environment, its deadline and its end."""

from tracerig.process.environment import clean_environment
from tracerig.process.network import Network
from tracerig.process.tree import Tree, aborting, wait_any

__all__ = ["Network", "Tree", "aborting", "clean_environment", "wait_any"]
