"""What each statement would do, worked out without running it. Start at `tracer`."""
