"""Predicting signed links from the graph alone.

A pair's edge features (`features`) pass through MLPs (`mlp`, trained in `cross_fitting`), whose
scores are the covariates of ordered-probit models of the link's sign and size (`submodels`,
`model`). `reputation` fits the same submodels to user biases alone. `fit` is the public face.
"""
