"""Making a compiled model: a graph with its partitions in EPContext nodes, and its files."""
