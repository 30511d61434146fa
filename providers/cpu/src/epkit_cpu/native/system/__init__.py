"""All that the provider asks of the operating system. Each platform's module has all."""

import sys

if sys.platform == "win32":
    from epkit_cpu.native.system import windows as _platform
elif sys.platform == "darwin":
    from epkit_cpu.native.system import macos as _platform
else:
    from epkit_cpu.native.system import linux as _platform

HUGE_PAGE = 2**21
LIBRARY_SUFFIX = _platform.LIBRARY_SUFFIX

prefer_huge_pages = _platform.prefer_huge_pages
"""For the start of some memory, where the system has them."""

give_back_pages = _platform.give_back_pages
"""Those of some memory, from an offset on. They stay usable, with any contents."""

off_this_core = _platform.off_this_core
"""The same work, for a new thread that should not share the core of the one that asks."""

usable_cores = _platform.usable_cores
"""How many threads can run at once. Two hardware threads of one core share its multipliers, so
they count once."""
