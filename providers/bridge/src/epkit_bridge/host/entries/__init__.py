"""The entries of the tables, by subject. `dispatch` says how they are called."""
