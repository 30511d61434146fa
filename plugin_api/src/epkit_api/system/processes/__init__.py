"""A child process that dies with its parent, and the pipes and memory between the two."""

import sys

if sys.platform == "win32":
    from epkit_api.system.processes.windows import Child, Pipe, end_with_descendants, inherited
else:
    from epkit_api.system.processes.posix import Child, Pipe, end_with_descendants, inherited

__all__ = ["Child", "Pipe", "end_with_descendants", "inherited"]
