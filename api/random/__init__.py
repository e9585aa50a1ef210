"""Random numbers from explicit keys. One key gives the same bits on every backend."""

import lazy_loader

import edgewise.driver  # noqa: F401  (it runs these functions outside a trace)

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
