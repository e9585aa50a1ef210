"""`jit(dynamic=...)`: one trace for many shapes, and one executable for each bucket of them."""
