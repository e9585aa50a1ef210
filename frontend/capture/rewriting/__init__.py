"""Puts hooks into the syntax tree of the user's code."""
