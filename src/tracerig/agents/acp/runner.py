"""The order of a run: configuration, task, identity, and only then the agent."""

from msgspec import UNSET

from tracerig.agents.acp.background import bounded, say
from tracerig.agents.acp.result import Ended, Result
from tracerig.agents.acp.settings import Options, Settings, load_settings
from tracerig.agents.acp.signals import Signals
from tracerig.agents.acp.task import Task, read_task

_INPUT_SECONDS = 10


def run_task(options: Options, signals: Signals) -> Result:
    """Whatever happens, a result. By then nothing of the agent is running, and the key file is gone."""
    task_id = None
    try:
        settings, task = _read_input(options, signals)
        task_id = task.task_id
        _check_identity(settings, task)
        from tracerig.agents.acp.execution import execute  # the ACP SDK takes a second to import

        result = execute(settings, task, signals)
    except Ended as ended:
        result = ended.result
    except Exception as error:
        import traceback

        explanation = "".join(traceback.format_exception(error)) + "That is a fault of tracerig's own."
        result = Result("failed", "internal_error", explanation)
    return result._replace(task_id=task_id)


def _read_input(options: Options, signals: Signals) -> tuple[Settings, Task]:
    too_late = Ended(
        "invalid",
        "configuration_timeout",
        f"reading the configuration took more than {_INPUT_SECONDS} s.",
        "Check that --system-prompt-file and --base-prompt-file do not block.",
    )
    settings = bounded(lambda: load_settings(options), _INPUT_SECONDS, signals, too_late)
    too_late = Ended(
        "invalid",
        "task_input_timeout",
        f"reading the task took more than {_INPUT_SECONDS} s.",
        "Close the input after the task.",
    )
    nostr = settings.relay_url is not None
    task = bounded(lambda: read_task(options.task, needs_pubkey=nostr), _INPUT_SECONDS, signals, too_late)
    return settings, task


def _check_identity(settings: Settings, task: Task) -> None:
    if task.agent_pubkey is UNSET:
        return
    if not settings.identity:
        say("`agentPubkey` is not checked, as there is no private key to check it against.")
    elif task.agent_pubkey != settings.identity.public:
        raise Ended(
            "invalid",
            "agent_identity_mismatch",
            f"the task is for another agent: this one's public key begins {settings.identity.public[:16]}.",
            "Mend `agentPubkey`, or give that agent's private key.",
        )
