"""Subscripts: reading them, checking their bounds, and reading or updating through them."""
