"""Rendering a task's templates. Start at `render`."""
