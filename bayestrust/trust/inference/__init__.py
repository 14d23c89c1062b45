"""The posterior of each link, given the ratings at its two ends."""
