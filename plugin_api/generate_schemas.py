"""Write the table of ONNX's schemas again, from the installed onnx."""

import json
from typing import Any

from onnx import defs, helper

from epkit_api.ops.schema_table import OPSETS, TABLE, as_entry, installed_opsets

rows: dict[str, Any] = {OPSETS: {}}
for domain, newest in sorted(installed_opsets().items()):
    opsets = [helper.make_opsetid(domain, version) for version in range(1, newest + 1)]
    rows[OPSETS][domain] = [helper.find_min_ir_version_for([each], True) for each in opsets]
for schema in sorted(defs.get_all_schemas_with_history(), key=lambda each: each.since_version):
    rows.setdefault(f"{schema.domain}:{schema.name}", []).append(as_entry(schema))
lines = [f"{key}\t{json.dumps(rows[key], separators=(',', ':'))}\n" for key in sorted(rows)]
TABLE.write_text("".join(lines), "ascii", newline="\n")
