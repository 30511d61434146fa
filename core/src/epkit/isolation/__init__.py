"""Any provider in a child process, so that its crash is not the caller's."""
