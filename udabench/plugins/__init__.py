"""Finding what plugins offer, and telling when their code has changed."""
