"""Programs over a mesh of devices. XLA's partitioner does all but the selections."""
