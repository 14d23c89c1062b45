"""Reading users' files into tables."""
