"""A simulated community that knows its own truth.

`generate` draws it: the declared and true `network`, the `choices` of what to rate, and ratings
from the `model`. `timeline` holds what changes with time, and `truth` answers questions about the
values that were drawn.
"""
