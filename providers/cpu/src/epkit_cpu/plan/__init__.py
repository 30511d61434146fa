"""A lowered stage: its views and steps, their binding to sizes, and their run."""
