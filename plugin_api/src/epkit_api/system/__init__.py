"""What differs between operating systems in files and forks. Each platform's module has all."""

import sys

if sys.platform == "win32":
    from epkit_api.system import windows as _platform
else:
    from epkit_api.system import posix as _platform

CLOCK_TICK_NS = _platform.CLOCK_TICK_NS
"""Two writes that are closer than this may leave a file with the same times."""

at_fork = _platform.at_fork
"""As `os.register_at_fork`."""

private_pages = _platform.private_pages
"""Anonymous memory of a size, which no other process shares."""

open_to_read = _platform.open_to_read
"""A binary descriptor, of whatever is there. The file may still be written, renamed or deleted."""

read_at = _platform.read_at
"""Fills a buffer from an offset, or part of it, and gives the count. Threads may share a file."""

changed_ns = _platform.changed_ns
"""When a file last changed, given it and its status. Restoring its times does not set this back."""

replace = _platform.replace
"""As `os.replace`, even if the target is open through `open_to_read`."""

is_in_use = _platform.is_in_use
"""Whether an error says only that somebody has the file open."""

is_private = _platform.is_private
"""Whether only this user, and the administrator, can write to a folder."""

is_plain_name = _platform.is_plain_name
"""Whether one part of a path means a file of just that name."""

cache_folder = _platform.cache_folder
