"""A program at each stage of the compiler, as text or as a page."""
