"""Shilling attacks: fake profiles, and how far they move a model."""
