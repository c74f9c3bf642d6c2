"""Running a case against a real provider, which follows no script."""

from msgspec.structs import replace

from tracerig.model.case import Case, Run
from tracerig.provider import Upstream
from tracerig.suite.options import Options

# Which tools a real model calls, and so how many calls there are, is its own affair.
_SCRIPTED = ("calls", "outcomes", "connections", "tool_result", "tool_exec")


def upstream_for(case: Case, options: Options) -> Upstream | None:
    """Where the provider relays to. None for an offline run."""
    if not (options.live or case.live):
        return None
    usual = Upstream()
    return Upstream(
        base_url=options.upstream_base_url or case.upstream_base_url or usual.base_url,
        api_key_env=options.upstream_api_key_env or case.upstream_api_key_env or usual.api_key_env,
        timeout_seconds=usual.timeout_seconds * options.time_scale,
    )


def possible(run: Run) -> bool:
    """A relay has no faults, WebSocket, Bedrock, second server or download."""
    script, bedrock = run.provider, (run.expect.api or "").startswith("bedrock")
    return not (
        script.faults or script.second_server or script.download_bytes or run.expect.websocket or bedrock
    )


def adapt(run: Run, options: Options) -> Run:
    return replace(
        run,
        model=options.model or run.model,
        # One small paid call instead of a second agent's, unless the provider waits for several.
        bystander="plain" if run.provider.gather_calls == 1 else "same",
        expect=replace(run.expect, **dict.fromkeys([*_SCRIPTED, *(["model"] if options.model else [])])),
    )
