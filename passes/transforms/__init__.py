"""What users ask for: derivatives, vmap, numerics checks, specializing and sharding."""
