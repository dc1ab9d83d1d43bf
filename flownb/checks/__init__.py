"""What works in a notebook and bites in production."""
