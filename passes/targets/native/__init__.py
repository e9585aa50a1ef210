"""Forms kernels. Each rule looks at shapes, types and orders in memory alone."""
