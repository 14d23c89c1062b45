"""Rival social graphs as hypotheses about the same ratings."""
