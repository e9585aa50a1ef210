"""Makes a function fit to be lowered, for any target."""
