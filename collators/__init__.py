"""Collators: rows in, padded tensors out. All are subclasses of `DataCollatorWithPadding`."""

import lazy_loader

# Loading a dataset needs `collators.columns`, but neither torch nor transformers. The stub lists the names.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
