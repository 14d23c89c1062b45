"""Signals that shift the rating model: from linked people, or from an algorithm."""
