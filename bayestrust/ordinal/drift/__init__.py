"""Time in the rating model: biases that drift, age effects, and an overall level that moves."""
