"""A notebook's cells as one plain Python program. Start at `program`."""
