"""Graphs as PyMC models, and the marginal likelihood of any PyMC model."""
