"""Segment lungs, diseased parts included, in 3D chest CT."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pathlung.errors import NoLungsError, PathlungError

if TYPE_CHECKING:
    from pathlung.api import batch, evaluate, measure, segment, train
    from pathlung.methods import load_model
    from pathlung.result import Segmentation

__version__ = "0.3.0"
__all__ = [
    "NoLungsError", "PathlungError", "Segmentation", "batch", "evaluate", "load_model", "measure",
    "segment", "train",
]  # fmt: skip

# Imported on first use, so that `pathlung --help` need not wait for numba.
_HOMES = {"load_model": "methods", "Segmentation": "result"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'pathlung' has no attribute '{name}'")
    return getattr(import_module(f"pathlung.{_HOMES.get(name, 'api')}"), name)
