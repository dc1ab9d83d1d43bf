"""Comparing an export with its source. Start at `verify`."""
