"""The files that edgewise reads and writes."""
