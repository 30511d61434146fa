"""Write the table of ONNX's schemas again, from the installed onnx."""

import json
from typing import Any

from onnx import defs

from epkit_api.ops.schema_table import OPSETS, TABLE, as_entry, installed_opsets

rows: dict[str, Any] = {OPSETS: dict(sorted(installed_opsets().items()))}
for schema in sorted(defs.get_all_schemas_with_history(), key=lambda each: each.since_version):
    rows.setdefault(f"{schema.domain}:{schema.name}", []).append(as_entry(schema))
lines = [f"{key}\t{json.dumps(rows[key], separators=(',', ':'))}\n" for key in sorted(rows)]
TABLE.write_text("".join(lines), "ascii", newline="\n")
