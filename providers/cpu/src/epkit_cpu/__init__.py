"""The CPU provider: Python plans, C computes."""
