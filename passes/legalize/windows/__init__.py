"""Keeps sliding windows from being stored, which takes their width times the input's memory."""
