"""Checking and timing the two sides together."""
