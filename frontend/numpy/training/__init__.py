"""Array functions for training, which NumPy lacks."""
