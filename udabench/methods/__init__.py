"""What a method is. The methods themselves are plugins."""
