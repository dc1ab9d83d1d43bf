"""Reaching workers on other machines. Start at `executor`."""
