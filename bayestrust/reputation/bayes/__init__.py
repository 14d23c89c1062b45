"""The "bayes" policy. docs/methods/reputation.md states its model."""
