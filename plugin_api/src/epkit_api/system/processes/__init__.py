"""A child process that dies with its parent, and the pipes and memory between the two."""

import sys

if sys.platform == "win32":
    from epkit_api.system.processes import windows as _platform
else:
    from epkit_api.system.processes import posix as _platform

Child = _platform.Child
Pipe = _platform.Pipe
cause_of_death = _platform.cause_of_death
end_with_descendants = _platform.end_with_descendants
inherited = _platform.inherited
