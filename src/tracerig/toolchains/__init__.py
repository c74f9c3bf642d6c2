"""Building and provisioning what the cases run, into a cache keyed by content."""

from tracerig.toolchains.catalog import Status, build, recipes, status, tool
from tracerig.toolchains.recipe import Artifact, Recipe
from tracerig.toolchains.tools import Tool

__all__ = ["Artifact", "Recipe", "Status", "Tool", "build", "recipes", "status", "tool"]
