"""The largest inputs that causal analyses accept."""

MAX_COUNT = 1e10  # trials in one cell of a contingency table
MAX_PARENTS = 30  # causes of one variable
MAX_LEVELS = 100  # labels of one variable
MAX_TABLE_CELLS = 16_384  # a variable's levels times its parents' configurations
MAX_GAPS = 50_000  # missing cells that must be filled in by sampling
