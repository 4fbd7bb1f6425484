"""From a YAML file to a Suite, its cells, and what each cell launches."""
