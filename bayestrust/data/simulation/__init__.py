"""A simulated community that knows its own truth."""
