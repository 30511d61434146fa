"""What is done to tokens before they attend: rotation and caching."""

from typing import Any

from epkit_api.dims import at_least, equal
from epkit_api.lowering import CacheStep, Decline, Rotary, Rotation, with_adjacent
from epkit_cpu.lowering.emitter import CpuEmitter
from epkit_cpu.lowering.primitives.attention import matrices


def rotate(builder: CpuEmitter, rotary: Rotary) -> None:
    given, (batches, heads, tokens, size) = rotary.positions, rotary.output.shape
    builder.emit(
        "rotate",
        input=matrices(with_adjacent(builder, rotary.input)),
        output=matrices(rotary.output),
        rotation=_rotation(rotary.rotation),
        positions=given and {"data": given, "batch": given.strides[0], "row": given.strides[1]},
        batch_step=rotary.batch_step,
        token_step=rotary.token_step,
        batches=batches,
        heads=heads,
        tokens=tokens,
        size=size,
    )


def append_cache(builder: CpuEmitter, step: CacheStep) -> None:
    batches, kv_heads, tokens, size = step.fresh[0].shape
    if not builder.assumes(equal(tokens, step.query.shape[2]), at_least(step.total, tokens)):
        raise Decline("its cache must only grow, and by as many tokens as there are queries")
    builder.emit(
        "extend_cache",
        query=step.rotated and matrices(with_adjacent(builder, step.query)),
        rotated=matrices(step.rotated),
        fresh=[matrices(with_adjacent(builder, x)) for x in step.fresh],
        past=list(map(matrices, step.past or ())),
        present=list(map(matrices, step.present)),
        rotation=step.rotation and _rotation(step.rotation),
        last_positions=step.last_positions,
        positions=step.positions,
        ends=step.ends,
        batches=batches,
        kv_heads=kv_heads,
        group=step.query.shape[1] // kv_heads,
        tokens=tokens,
        size=size,
        past_rows=step.past[0].shape[2] if step.past else 0,
        present_rows=step.present[0].shape[2],
        total=step.total,
    )


def _rotation(rotation: Rotation) -> dict[str, Any]:
    return {**rotation._asdict(), "interleaved": int(rotation.interleaved)}
