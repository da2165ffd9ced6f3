"""How far does a causal finding survive its assumptions?

Declare a :class:`Study`, ``relax`` what you doubt, and ask the model for bounds, formulas and
tipping points. Each public name is loaded on first use; they are listed in ``__init__.pyi``.
"""

import lazy_loader

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
