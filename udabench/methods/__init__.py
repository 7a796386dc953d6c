"""What a method is, and how its settings are given. The methods themselves are plugins."""
