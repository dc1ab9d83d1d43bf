"""The scheduler's dashboard. Start at `pages`."""
