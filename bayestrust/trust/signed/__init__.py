"""Predicting signed links from the graph alone."""
