"""padloom gets raw files into Hugging Face `Trainer`, fast and never silently wrong."""

import lazy_loader

# torch and transformers take seconds to import, which `padloom --help` should not wait for. The stub lists the names.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in __all__ if name not in ("lightning", "models")]
