"""Connections, Variables, and masking. Start at `masking`."""
