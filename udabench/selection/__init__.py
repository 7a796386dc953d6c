"""Choosing among a method's settings without target labels."""

DEFAULT_VALIDATOR = "anchor"
