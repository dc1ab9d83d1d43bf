"""What runs next, and running one task."""
