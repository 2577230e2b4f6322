"""Shoal trains recommenders whose embedding tables outgrow one device."""

from shoal._errors import Error, InputError
from shoal._loading import native as _module
from shoal._ranks import rank, size

__version__: str = _module.version()
__all__ = ["Error", "InputError", "rank", "size"]
