"""Subjective logic, and its opinions from similar ratings."""
