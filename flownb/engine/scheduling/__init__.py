"""Deciding what runs next. Start at `plan`."""
