"""What a workflow is. Nothing here does I/O."""
