"""From a whole partition to its claims and its plans."""
