"""Where AMD's driver and runtime are. Each platform's module has all of it."""

import sys

if sys.platform == "win32":
    from epkit_vitisai.system import windows as _platform
else:
    from epkit_vitisai.system import linux as _platform

NPU_CURE = _platform.NPU_CURE

driver_facts = _platform.driver_facts
"""An NPU's `driver` and `firmware`. Raises ProviderUnavailable if it cannot be used."""

python_of = _platform.python_of
"""The interpreter of the installation in a folder, or else None."""

NO_PYTHON = _platform.NO_PYTHON
"""What such a folder then lacks."""

show_libraries = _platform.show_libraries
"""Adds to some variables what an interpreter needs to load the runtime."""

wall_time_ns = _platform.wall_time_ns
"""A reading of the runtime's clock, as `time.time_ns` would have given it."""

data_folders = _platform.data_folders
"""Where the `voe` folder may lie, given an interpreter and the installation's folder, if known."""
