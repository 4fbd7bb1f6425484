"""A Run for people and for other programs. Each format is a pure function of the results."""
