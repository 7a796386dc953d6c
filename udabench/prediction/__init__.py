"""Predictions for a user's own data, with no target labels and no suite."""
