"""The words that mean yes and no in any table, in lower case."""

YES = ("true", "yes", "y")
NO = ("false", "no", "n")
