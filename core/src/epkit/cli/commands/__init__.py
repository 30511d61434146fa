"""One module for each command. It is named as the command is, and defines `command`."""
