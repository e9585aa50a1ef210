"""JAX programs for the importer, written without reading it, so that it did not shape them."""

from imported import corpus_control, corpus_lax, corpus_libraries, corpus_models, corpus_numpy

SUBJECTS = corpus_numpy, corpus_lax, corpus_control, corpus_libraries, corpus_models
CASES = [case for subject in SUBJECTS for case in subject.CASES]
