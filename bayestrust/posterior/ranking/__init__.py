"""Top lists, and the ranker that predicts what a user picks next."""
