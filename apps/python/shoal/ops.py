"""Operations on arrays of NumPy, PyTorch or CuPy, on their device. See docs/python-ops.md."""

from shoal._aux_loss import AuxLoss, aux_loss, aux_loss_backward
from shoal._positions import (
    add_positions,
    add_positions_backward,
    add_timestamp_positions,
    add_timestamp_positions_backward,
)
from shoal._quantized import BoundsWarning, QuantizedLookup, QuantizedTable, dequantize, quantize

__all__ = [
    "AuxLoss",
    "BoundsWarning",
    "QuantizedLookup",
    "QuantizedTable",
    "add_positions",
    "add_positions_backward",
    "add_timestamp_positions",
    "add_timestamp_positions_backward",
    "aux_loss",
    "aux_loss_backward",
    "dequantize",
    "quantize",
]
