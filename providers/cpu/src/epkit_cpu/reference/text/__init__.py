"""The machinery behind the text operators."""
