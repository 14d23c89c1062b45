"""The largest inputs that causal analyses accept."""

MAX_COUNT = 1e10  # trials in one cell of a contingency table
MAX_PARENTS = 30  # causes of one variable
