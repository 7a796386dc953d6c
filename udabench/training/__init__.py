"""The loop that every deep method shares."""
