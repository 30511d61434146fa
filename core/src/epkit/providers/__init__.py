"""Which providers exist, which are usable, and which a session takes."""
