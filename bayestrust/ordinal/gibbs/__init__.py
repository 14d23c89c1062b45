"""The Gibbs sampler of the rating model."""
