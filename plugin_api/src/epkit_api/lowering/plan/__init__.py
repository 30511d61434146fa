"""What compiling gives: plain data, which needs no device and can be stored. And its binding."""

from epkit_api.lowering.plan.binding import Bound, PlanCache, Unplanned, addresses_of
from epkit_api.lowering.plan.emitter import PlanEmitter
from epkit_api.lowering.plan.lineup import Lineup, Values
from epkit_api.lowering.plan.program import StepProgram, Strided, output_of, outputs_of
from epkit_api.lowering.plan.steps import Bundle, InPlace, Plan, Pointer, Step
from epkit_api.lowering.plan.storage import FORMAT

__all__ = [
    "FORMAT",
    "Bound",
    "Bundle",
    "InPlace",
    "Lineup",
    "Plan",
    "PlanCache",
    "PlanEmitter",
    "Pointer",
    "Step",
    "StepProgram",
    "Strided",
    "Unplanned",
    "Values",
    "addresses_of",
    "output_of",
    "outputs_of",
]
