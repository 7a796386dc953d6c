"""Tools for plugin authors: a scaffold, and the contract that every method meets."""
