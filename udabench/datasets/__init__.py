"""Stage 1: labelled images on disk."""
