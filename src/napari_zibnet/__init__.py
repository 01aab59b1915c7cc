"""Label surgical tools in video: review a model's tracks, correct them, retrain."""

import lazy_loader

__version__ = "0.3.0"

# The names in __init__.pyi load on first use, so that `zibnet --help` and napari's plugin scan stay fast.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
