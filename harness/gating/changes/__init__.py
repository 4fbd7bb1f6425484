"""What differs between the two sides of a gate."""
