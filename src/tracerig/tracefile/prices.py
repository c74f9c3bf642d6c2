"""What a call cost. A trace holds no prices, so it gains from a newer table, or from the user's own."""

import os
from collections.abc import Iterable
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated

import msgspec

from tracerig.errors import InputError
from tracerig.model.llm import Usage

_Rate = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
# A model on one's own machine has no list price, and speech costs more than the text that tables count.
_UNLISTED = ("ollama", "openai-realtime")


class Price(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """US dollars for a million tokens. Cached input costs as much as fresh input unless it has a rate."""

    input: _Rate
    output: _Rate
    cache_read: _Rate | None = None
    cache_write: _Rate | None = None

    def of(self, usage: Usage) -> float:
        cached = (usage.cache_read_tokens, self.cache_read), (usage.cache_write_tokens, self.cache_write)
        change = sum(count * (rate - self.input) for count, rate in cached if count and rate is not None)
        return (
            (usage.input_tokens or 0) * self.input + change + (usage.output_tokens or 0) * self.output
        ) / 1e6


class Prices:
    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        own = path or os.environ.get("TRACERIG_PRICES")
        self._own = _read(Path(own)) if own else {}

    def cost(
        self, usage: Usage, models: Iterable[str | None], api: str, host: str | None, time_ns: int
    ) -> float | None:
        """The first of `models` that has a price counts, and the user's prices come before the table's."""
        if usage.input_tokens is None or (usage.output_tokens is None and "embeddings" not in api):
            return None
        if (usage.cache_read_tokens or 0) + (usage.cache_write_tokens or 0) > usage.input_tokens:
            return None
        names = list(filter(None, models))
        for name in names:
            patterns = (pattern for pattern in self._own if fnmatchcase(name, pattern))
            if own := self._own.get(name) or self._own.get(next(patterns, "")):
                return round(own.of(usage), 12)
        if api.startswith(_UNLISTED):
            return None
        costs = (_listed(usage, name, api, host, time_ns) for name in names)
        return next((cost for cost in costs if cost is not None), None)


def dollars(cost: float) -> str:
    return f"${cost:,.{2 if cost >= 1 or not cost else 4 if cost >= 0.001 else 6}f}"


def _read(path: Path) -> dict[str, Price]:
    from tracerig.model.settings import read_toml  # not at the top: a traced command should not wait for it

    return {name: _price(path, name, table) for name, table in read_toml(path).items()}


def _price(path: Path, name: str, table: object) -> Price:
    try:
        return msgspec.convert(table, Price)
    except msgspec.ValidationError as error:
        raise InputError(
            f"{path}: the price of `{name}` is wrong: {error}.",
            'Under a line such as ["gpt-4.1"], with its quotes, give `input` and `output` in dollars for a'
            " million tokens.",
        ) from None


def _listed(usage: Usage, model: str, api: str, host: str | None, time_ns: int) -> float | None:
    """The host says whose price it is. Behind an unknown one, such as a gateway, it is the maker's."""
    import genai_prices  # slow to load
    from genai_prices.data_snapshot import get_snapshot

    try:
        seller: str | None = get_snapshot().find_provider(None, None, f"https://{host}").id
    except LookupError:
        seller = "aws" if api.startswith("bedrock") else None
    counts = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    day = datetime.fromtimestamp(time_ns / 1e9, UTC)
    try:
        return float(
            genai_prices.calc_price(
                counts, model, provider_id=seller, genai_request_timestamp=day
            ).total_price
        )
    except (LookupError, ValueError):
        return None
