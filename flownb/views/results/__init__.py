"""Runs and task instances as text and HTML."""
