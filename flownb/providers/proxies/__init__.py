"""The stand-ins for providers' classes. Start at `factory`."""
