"""Setting a new session's model, effort and permission mode, in whichever way the agent offers."""

from typing import Any

from acp import RequestError
from acp.connection import Connection
from acp.utils import ensure_dict

from tracerig.agents.acp.background import say
from tracerig.agents.acp.result import Ended
from tracerig.agents.acp.settings import Options

Json = dict[str, Any]


class Configuration:
    """`session` is the agent's answer to `session/new`."""

    def __init__(self, connection: Connection, session: Json) -> None:
        self._connection, self._session = connection, session
        self._options = records(session.get("configOptions"))

    async def apply(self, options: Options) -> None:
        """Raises Ended if the agent could then do more than the permission mode allows."""
        for flag, category, value in (
            ("--model", "model", options.model),
            ("--effort-level", "thought_level", options.effort_level),
        ):
            if value and not await self._set(category, value):
                say(f"{flag} {value} is not available, so the agent keeps its own setting.")
        await self._set_mode(options.permission_mode)

    async def _set_mode(self, mode: str) -> None:
        if await self._set("mode", mode):
            return
        # An agent that asks gets the answers that `mode` would give. No answer makes it plan.
        asks = mode not in ("default", "plan") and await self._set("mode", "default")
        if mode == "bypassPermissions":
            return
        offered = self._choices("mode")
        if not asks and (mode != "default" or mode in offered):
            raise Ended(
                "failed",
                "permission_mode_unavailable",
                f"the agent cannot be put in --permission-mode {mode}, so it was not given the task. "
                f"Its modes: {', '.join(offered) or 'none'}.",
                "Choose another mode. With `default`, an agent that lacks it runs under its own rules.",
            )
        say(f"--permission-mode {mode} is not available, so it governs only what the agent asks for.")

    async def _set(self, category: str, value: str) -> bool:
        """Whether the agent offers `value`, and has it now."""
        if option := self._option(category, value):
            if option.get("currentValue") == value:
                return True
            reply = await self._ask("session/set_config_option", value, configId=_id(option), value=value)
            if reply is not None:
                # Another model may have other levels of effort, and an agent may settle on another value.
                told = records(reply.get("configOptions"))
                self._options = told or self._options
                now = next((each for each in told if _id(each) == _id(option)), {})
                return bool(now.get("currentValue", value) == value)
        current, choices = self._older_list(category)
        if value not in choices:
            return False
        fields = {f"{category}Id": value}
        return value == current or await self._ask(f"session/set_{category}", value, **fields) is not None

    async def _ask(self, method: str, setting: str, /, **fields: str) -> Json | None:
        try:
            params = {"sessionId": self._session["sessionId"], **fields}
            return ensure_dict(await self._connection.send_request(method, params))
        except RequestError as error:
            say(f"the agent refused the setting {setting}: {error}")
            return None

    def _of(self, category: str) -> list[Json]:
        return [each for each in self._options if category in (each.get("category"), _id(each))]

    def _option(self, category: str, value: str) -> Json | None:
        return next((each for each in self._of(category) if value in _values(each)), None)

    def _choices(self, category: str) -> list[str]:
        values = [value for option in self._of(category) for value in _values(option)]
        return list(dict.fromkeys([*values, *self._older_list(category)[1]]))

    def _older_list(self, category: str) -> tuple[object, list[str]]:
        """The current value and the choices in `modes` or `models`, which have a method each to set them."""
        state, name = ensure_dict(self._session.get(f"{category}s")), category.title()
        choices = records(state.get(f"available{name}s"))
        return state.get(f"current{name}Id"), [str(each.get("id") or each.get("modelId")) for each in choices]


def records(value: object) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _id(option: Json) -> str:
    return str(option.get("id") or option.get("configId"))


def _values(option: Json) -> list[str]:
    """Its choices, grouped or not."""
    choices = records(option.get("options"))
    choices += [choice for group in choices for choice in records(group.get("options"))]
    return [str(each["value"]) for each in choices if "value" in each]
