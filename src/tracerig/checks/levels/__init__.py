"""A module for each proof level. Its `check` notes what is wrong, and says what it compared."""

from collections.abc import Callable

from tracerig.checks.failure import Findings
from tracerig.checks.levels import (
    bytes_,
    files,
    graph,
    http,
    isolation,
    llm,
    mcp,
    network,
    otel,
    process,
    secrets,
)
from tracerig.checks.trial import Trial
from tracerig.model.result import Level

CHECKS: dict[Level, Callable[[Trial, Findings], str]] = {
    "bytes": bytes_.check,
    "http": http.check,
    "llm": llm.check,
    "graph": graph.check,
    "otel": otel.check,
    "process": process.check,
    "secrets": secrets.check,
    "isolation": isolation.check,
    "files": files.check,
    "network": network.check,
    "mcp": mcp.check,
}
