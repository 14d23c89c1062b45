"""Carrying trust along paths, to people who have no direct link."""
