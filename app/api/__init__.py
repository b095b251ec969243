"""Single-pixel (ghost) imaging, from pattern generation to live reconstruction.

This directory is installed as the top level of `solopix`. The public names are listed in `__init__.pyi`, and
are imported at first use, to keep start-up fast.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
