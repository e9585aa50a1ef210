"""From IR to what a backend compiles."""
