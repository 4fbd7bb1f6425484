"""Holding the head to what the base asked, and to no more than the base achieved."""
