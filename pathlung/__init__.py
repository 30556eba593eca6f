"""Segment lungs, diseased parts included, in 3D chest CT."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pathlung.errors import NoLungsError, PathlungError

if TYPE_CHECKING:
    from pathlung.api import segment
    from pathlung.methods import load_model
    from pathlung.result import Segmentation

__version__ = "0.2.0"
__all__ = ["NoLungsError", "PathlungError", "Segmentation", "load_model", "segment"]

# Imported on first use, so that `pathlung --help` need not wait for numba.
_HOMES = {"segment": "api", "load_model": "methods", "Segmentation": "result"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pathlung' has no attribute '{name}'")
    return getattr(import_module(f"pathlung.{_HOMES[name]}"), name)
