"""Views, and writes in place, as NumPy has them."""
