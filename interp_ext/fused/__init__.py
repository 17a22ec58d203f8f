"""A resize together with the op that reads it, so that the resized tensor is never stored."""

from interp_ext.fused._functions import (
    SoftmaxStats,
    argmax,
    cross_entropy,
    max,
    softmax_stats,
    threshold,
)

__all__ = ["SoftmaxStats", "argmax", "cross_entropy", "max", "softmax_stats", "threshold"]
