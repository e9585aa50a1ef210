"""Joins the stages: targets, compiling, `jit`, `Program`, device arrays and file formats."""
