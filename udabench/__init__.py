"""A benchmark harness for unsupervised domain adaptation on cached backbone features.

`__init__.pyi` lists the public names. Each loads on first use, so that only work that needs torch
waits for it.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
