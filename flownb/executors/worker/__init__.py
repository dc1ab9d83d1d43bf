"""A worker process, and the messages between it and its run. Start at `protocol`."""
