"""A partition's program: compiled now, or stored in the cache or in an EPContext node."""
