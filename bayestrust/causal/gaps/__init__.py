"""Summing out missing cells and hidden variables."""
