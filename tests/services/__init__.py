"""Real servers on the loopback interface, for the provider tests and the example notebooks."""
