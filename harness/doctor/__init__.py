"""What this machine can do, and how small a slowdown it can detect."""
