"""Stage 5: scores, and the records that keep them."""

SIDE_FILES = ("probs", "embedding")  # large arrays, which a run keeps only on request
