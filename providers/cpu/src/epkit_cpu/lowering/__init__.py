"""From nodes to steps. Everything that decides is here, in Python."""
