"""Earlier formats, read through temporary views that have the present tables' names. No file is rewritten."""

import sqlite3

# Format 1 has no revisions, so all that it holds counts as changed since the revision 0 that it reports.
_FROM_1 = """
CREATE TEMP VIEW run AS SELECT 0 AS revision, json_insert(detail, '$.captured', json_array(
    'rows', 'agent.invocation', 'http.message', 'llm.call', 'llm.request', 'llm.response', 'process.exec'
)) AS detail FROM main.run;
CREATE TEMP VIEW streams AS SELECT id, 1 AS revision, json_object(
    'id', id, 'pid', pid, 'source', source, 'library', library, 'server_port', server_port
) AS detail FROM main.streams;
CREATE TEMP VIEW rows AS SELECT *, NULL AS pieces FROM main.rows;
CREATE TEMP VIEW actions AS SELECT
    id, 1 AS revision, kind, parent, role, 0 AS inferred, pid, start_ns, end_ns, status, NULL AS pieces,
    CASE kind WHEN 'llm.call' THEN json_insert(
        detail,
        '$.operation', CASE json_extract(detail, '$.api')
            WHEN 'gemini' THEN 'generate_content' ELSE 'chat' END,
        '$.provider', CASE json_extract(detail, '$.api')
            WHEN 'gemini' THEN 'gcp.gen_ai' WHEN 'anthropic-messages' THEN 'anthropic' ELSE 'openai' END
    ) ELSE detail END AS detail
FROM main.actions;
CREATE TEMP VIEW links AS SELECT *, 0 AS inferred, 1 AS revision FROM main.links;
CREATE TEMP VIEW diagnostics AS SELECT rowid AS id, 1 AS revision, * FROM main.diagnostics;
"""
_VIEWS = {1: _FROM_1}


def upgrade(db: sqlite3.Connection, version: int) -> None:
    if version in _VIEWS:
        db.executescript(_VIEWS[version])
