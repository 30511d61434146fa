"""What compiling gives: plain data, which needs no device and can be stored. And its binding."""

from epkit_api.lowering.plan.binding import Bound, Places, PlanCache, Unplanned, addresses_of
from epkit_api.lowering.plan.emitter import PlanEmitter
from epkit_api.lowering.plan.lineup import Lineup
from epkit_api.lowering.plan.program import StepProgram, Strided, output_of, outputs_of
from epkit_api.lowering.plan.steps import Bundle, InPlace, Plan, Pointer, Step
from epkit_api.lowering.plan.storage import FORMAT

__all__ = [
    "FORMAT",
    "Bound",
    "Bundle",
    "InPlace",
    "Lineup",
    "Places",
    "Plan",
    "PlanCache",
    "PlanEmitter",
    "Pointer",
    "Step",
    "StepProgram",
    "Strided",
    "Unplanned",
    "addresses_of",
    "output_of",
    "outputs_of",
]
