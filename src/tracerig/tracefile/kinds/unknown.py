"""An action of a kind that a later release added."""

from collections.abc import Iterator

import msgspec

from tracerig.tracefile.kinds.base import Detail, Fact


class Unknown(Detail, frozen=True, kw_only=True, tag="unknown"):
    name: str
    fields: dict[str, object]

    @property
    def kind(self) -> str:
        return self.name

    def title(self) -> str:
        return ""

    def facts(self) -> Iterator[Fact]:
        """Nothing tells which of the fields are safe to export, so all count as content."""
        for name, value in self.fields.items():
            if value is not None and not isinstance(value, str | int | float):
                value = msgspec.json.encode(value).decode()
            yield Fact(name, value, content=True)
