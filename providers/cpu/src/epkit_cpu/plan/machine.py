"""What all of one session's stages run on."""

from dataclasses import field

from epkit_api.toolkit.support import record
from epkit_cpu.native.library import Library
from epkit_cpu.plan.memory import Arenas
from epkit_cpu.plan.slabs import Slabs


@record
class Machine:
    library: Library
    threads: int
    arenas: Arenas = field(default_factory=Arenas)
    weights: Slabs = field(default_factory=Slabs)
