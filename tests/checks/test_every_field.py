"""Each field of real saved evidence is judged, or the manual says why it is not."""

import re
from collections import defaultdict
from random import Random

import msgspec

from tests.checks.rewriting import changed, packed, places, unpacked
from tracerig.checks import judge
from tracerig.model.evidence import Evidence
from tracerig.paths import shipped

SEED, TRIES = 11, 4


def not_judged():
    """Each field in the manual's table, with the holders for which it is listed. None is for any."""
    section = (shipped() / "docs/checks.md").read_text().partition("## Not judged")[2].partition("\n## ")[0]
    listed = defaultdict(set)
    for fields, holders in re.findall(r"^\| (`.*?) \| (.*?) \|", section, re.M):
        for field in re.findall("`(.*?)`", fields):
            listed[field].update(re.findall("`(.*?)`", holders) or [None])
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


def test_a_changed_field_fails_a_level_or_is_listed(real_runs):
    random, found = Random(SEED), defaultdict(list)
    for name, (subject, levels) in sorted(real_runs.items()):
        tree = unpacked(subject)
        for place in places(tree):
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
                if not listed.get(field, set()) & {holder, None}:
                    unexplained.append(f"{field} of {holder}, at {place.path} in {name}")
    assert not unexplained, "\n".join(unexplained)

    tried = {field for field, _, _ in found}
    assert listed.keys() & tried <= unnoticed, "the manual lists a field that is judged"
    # `version` has one value, and the spans in `otlp` are tried field by field.
    fields = set(schema_fields(msgspec.inspect.type_info(Evidence), "")) - {"version", "otlp", "otlp_logs"}
    assert fields - tried - listed.keys() == set()
