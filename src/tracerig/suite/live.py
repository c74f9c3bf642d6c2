"""Running a case against a real provider, which follows no script."""

import os

import msgspec

from tracerig.errors import MissingPrerequisite
from tracerig.model.case import Case, Run
from tracerig.model.script import Script
from tracerig.provider import Upstream
from tracerig.suite.options import Options


def upstream_for(case: Case, options: Options) -> Upstream | None:
    """Where the provider relays to. None for an offline run."""
    if not (options.live or case.live):
        return None
    usual = Upstream()
    upstream = Upstream(
        base_url=options.upstream_base_url or case.upstream_base_url or usual.base_url,
        api_key_env=options.upstream_api_key_env or case.upstream_api_key_env or usual.api_key_env,
    )
    if not os.environ.get(upstream.api_key_env):
        raise MissingPrerequisite(
            f"a live run needs a key, and {upstream.api_key_env} is not set.",
            "Export it, or name another variable with --upstream-api-key-env.",
        )
    return upstream


def adapt(run: Run, options: Options) -> Run:
    """Keep what concerns the transport. Which tools a real model calls, and how often, is its own affair."""
    return msgspec.structs.replace(
        run,
        model=options.model or run.model,
        # One small paid call instead of a second agent's.
        bystander="plain",
        provider=Script(http=run.provider.http, websocket=False),
        expect=msgspec.structs.replace(
            run.expect,
            **dict.fromkeys(("calls", "outcomes", "connections", "concurrent", "tool_result", "tool_exec")),
            **dict.fromkeys(("websocket", "response_encoding", *(["model"] if options.model else []))),
        ),
    )
