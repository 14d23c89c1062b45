"""Saved files: their layout on disk, their schema and their upgrades."""
