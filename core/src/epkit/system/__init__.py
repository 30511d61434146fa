"""What core asks of the operating system, beyond `epkit_api.system`."""

import sys

if sys.platform == "win32":
    from epkit.system import windows as _platform
else:
    from epkit.system import posix as _platform

HeapTrimmer = _platform.HeapTrimmer
"""Hands the C library's free memory back to the system when it is dropped. As an object's last
attribute, it goes after the others."""

become = _platform.become
"""Leave the terminal, the signals and the exit status to a command, with an environment."""

is_executable = _platform.is_executable
"""Whether the system would start a file as a program."""
