"""Giving a compiled model the fallback's plans, at the end of its file."""

from pathlib import Path

from epkit.loading import OpenFiles
from epkit.loading.attachment import attachment
from epkit.session.engine import Engine
from epkit.session.options import SessionOptions
from epkit.session.plan_store import PlanStore, can_restore, may_store
from epkit.session.setup import Setup
from epkit_api.toolkit import files


def write_with_plans(path: Path, model: bytes, compiled_by: Setup) -> None:
    files.write_whole(path, model)  # first, since plans are made from the file as it will be read
    if plans := plans_for(path, compiled_by):
        with files.replacing(path) as file:
            file.writelines([model, plans])


def plans_for(model: Path | bytes, compiled_by: Setup) -> bytes:
    """What to append to it. Nothing, if other providers have a part or a plan cannot be stored."""
    given = compiled_by.options
    # What the other options say is written into the model by now.
    options = SessionOptions(
        config_entries={k: v for k, v in given.config_entries.items() if k.startswith("epkit.")},
        graph_optimization_level=given.graph_optimization_level,
        intra_op_num_threads=given.intra_op_num_threads,
    )
    if not (can_restore(compiled_by.providers) and may_store(options)):
        return b""
    opened = OpenFiles(model)
    setup = Setup(opened.load(), options, [active.request for active in compiled_by.providers])
    engine = Engine(setup)
    setup.model.origin.note_checksums()
    sealed = PlanStore(opened, options, setup.providers[0]).portable(engine)
    return attachment(sealed) if sealed else b""
