"""The posterior over all graphs."""
