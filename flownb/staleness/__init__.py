"""Which stored results are still fresh. Start at `report`."""
