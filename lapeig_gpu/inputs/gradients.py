"""Lets PyTorch differentiate through a linear map."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

from .arrays import library_of

LinearMap = Callable[[Any], Any]


def apply_linear(forward: LinearMap, adjoint: LinearMap, values: Any) -> Any:
    """`forward(values)`. Both maps return the kind of array that they are given."""
    if library_of(values) == "torch" and values.requires_grad:
        return _torch_function().apply(forward, adjoint, values)
    return forward(values)


@cache
def _torch_function() -> Any:
    torch = sys.modules["torch"]

    class Linear(torch.autograd.Function):  # type: ignore[name-defined]
        @staticmethod
        def forward(context: Any, forward: LinearMap, adjoint: LinearMap, values: Any) -> Any:
            context.original, context.adjoint = forward, adjoint
            return forward(values)

        @staticmethod
        def backward(context: Any, gradient: Any) -> tuple[None, None, Any]:
            if not gradient.isfinite().all():  # mixed precision overflows on purpose, and looks for that
                return None, None, torch.full_like(gradient, torch.nan)
            return None, None, apply_linear(context.adjoint, context.original, gradient)

    return Linear
