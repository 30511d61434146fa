"""The patterns and vocabularies that text operators hold in their attributes."""
