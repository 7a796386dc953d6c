"""Methods with their settings: how a user asks for them, and how they are listed."""
