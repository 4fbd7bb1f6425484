"""The stored results of several GPU models, side by side."""
