"""Which cell of the base each cell of the head is compared with, and under which suite it runs."""
