"""Workarounds for XLA, one fault to a file. They are IR, so an export needs no compiler flag."""
