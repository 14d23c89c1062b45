"""The marginal likelihood of one variable given its parents."""
