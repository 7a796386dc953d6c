"""Stage 5: scores, and the records that keep them."""
