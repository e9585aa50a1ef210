"""Array functions that work element by element."""
