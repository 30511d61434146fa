"""What shape rules have in common: checks of inputs and attributes, and ways to share a rule."""
