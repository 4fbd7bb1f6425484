"""What samples amount to: verdicts and choices, as pure functions."""
