"""Questions put to a posterior over graphs and their parameters."""
