"""Computes part of a value along one axis, from parts of what it is made of."""
