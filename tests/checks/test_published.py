"""What the docs publish is what the code does."""

import json
from pathlib import Path

import jsonschema
import msgspec
import pytest

from tests.checks.helpers import run, tool_turn
from tracerig.checks import SABOTAGE
from tracerig.model.evidence import json_schema
from tracerig.model.expect import Expect

DOCS = Path(__file__).parents[2] / "docs"
SCHEMA = json.loads((DOCS / "evidence.schema.json").read_bytes())


def test_the_schema_is_the_model_s():
    remedy = "run: python -m tracerig.model.evidence > docs/evidence.schema.json"
    assert msgspec.json.decode(msgspec.json.encode(json_schema())) == SCHEMA, remedy


def test_the_schema_accepts_evidence_and_refuses_a_wrong_word():
    evidence = json.loads(msgspec.json.encode(run(tool_turn()).evidence))
    jsonschema.validate(evidence, SCHEMA)
    evidence["rows"][0]["direction"] = "Outbound"
    with pytest.raises(jsonschema.ValidationError, match="Outbound"):
        jsonschema.validate(evidence, SCHEMA)


def test_the_page_lists_every_key_and_every_kind():
    page = (DOCS / "checks.md").read_text(encoding="utf-8")
    assert [key for key in Expect.__struct_fields__ if f"`{key}`" not in page] == []
    rows = [f"| `{kind}` | `{entry.level}` | {entry.description} |" for kind, entry in SABOTAGE.items()]
    assert [row for row in rows if row not in page] == []
