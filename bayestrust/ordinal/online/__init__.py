"""Moving stored draws by new ratings, without running the chains again."""
