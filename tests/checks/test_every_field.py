"""Each field of real saved evidence is judged, or the manual says why it is not."""

import functools
import re
from collections import defaultdict
from random import Random

import msgspec
import pytest

from tests.checks.rewriting import changed, packed, places, unpacked
from tracerig.checks import judge
from tracerig.model.evidence import Evidence
from tracerig.paths import shipped

SEED, TRIES = 11, 4


def not_judged():
    """Each field in the manual's table, with the holders for which it is listed, or `any` or `some`."""
    section = (shipped() / "docs/checks.md").read_text().partition("## Not judged")[2].partition("\n## ")[0]
    listed = defaultdict(set)
    for fields, holders in re.findall(r"^\| (`.*?) \| (.*?) \|", section, re.M):
        for field in re.findall("`(.*?)`", fields):
            listed[field].update(re.findall("`(.*?)`", holders) or [holders])
    return listed


def schema_fields(kind, name):
    info = msgspec.inspect
    match kind:
        case info.StructType():
            for field in kind.fields:
                yield from schema_fields(field.type, f"{name}.{field.name}".lstrip("."))
        case info.UnionType():
            for member in kind.types:
                yield from schema_fields(member, name)
        case info.VarTupleType():
            yield from schema_fields(kind.item_type, name)
        case info.NoneType():
            pass
        case _:
            yield name


def is_known(subject, tree, place):
    """The manual says when the kernel gives no truth: it can be asked too late about a child."""
    # These have a truth only where a case asks for their levels, and then that run is for them alone.
    if (place.holder.split(".")[0] in ("file", "net", "mcp")) != (subject.effects is not None):
        return False
    if place.holder not in ("process.exec", "agent.invocation"):
        return True
    if subject.census.gap:
        pytest.skip(subject.census.gap)
    roots = {action["pid"] for action in tree["actions"] if action["id"] in tree["roots"]}
    is_child = tree["actions"][place.path[1]]["pid"] not in roots
    return not (is_child and place.field.endswith(("argv", "exit_code")))


def test_a_changed_field_fails_a_level_or_is_listed(real_runs, effects_run):
    real_runs = real_runs | {"builtin/effects": (effects_run, ["files", "network", "mcp"])}
    random, found = Random(SEED), defaultdict(list)
    for name, (subject, levels) in sorted(real_runs.items()):
        tree = unpacked(subject)
        for place in filter(functools.partial(is_known, subject, tree), places(tree)):
            # Ids and links are for `graph`, which a tracer that only sends spans does not offer.
            if "graph" in levels or place.in_spans or re.match(r"actions\.(?!id|kind)", place.field):
                found[place.field, place.holder, name.partition("/")[0]].append((name, tree, place))

    listed, unexplained, unnoticed = not_judged(), [], set()
    for (field, holder, _), some in found.items():
        for name, tree, place in random.sample(some, min(TRIES, len(some))):
            subject, levels = real_runs[name]
            damaged = packed(subject, changed(tree, place, random))
            # A span that disagrees with a changed action would prove nothing about the ledger.
            asked = (level for level in levels if (level == "otel") == place.in_spans)
            if not any(judge(damaged, [level])[0].verdict == "fail" for level in asked):
                unnoticed.add(field)
                if not listed.get(field, set()) & {holder, "any", "some"}:
                    unexplained.append(f"{field} of {holder}, at {place.path} in {name}")
    assert not unexplained, "\n".join(unexplained)

    tried = {field for field, _, _ in found}
    wholly = {field for field in listed.keys() & tried if listed[field] != {"some"}}
    assert wholly <= unnoticed, "the manual lists a field that is judged"
    # `version` has one value, and the spans in `otlp` are tried field by field.
    fields = set(schema_fields(msgspec.inspect.type_info(Evidence), "")) - {"version", "otlp", "otlp_logs"}
    assert fields - tried - listed.keys() == set()
