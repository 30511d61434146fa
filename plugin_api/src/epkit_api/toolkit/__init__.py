"""What two providers would otherwise both write. Import each tool from its own module."""
