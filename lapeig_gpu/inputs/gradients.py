"""Lets PyTorch differentiate through a linear map."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

from .arrays import library_of

LinearMap = Callable[[Any], Any]


def apply_linear(linear_map: LinearMap, adjoint: LinearMap, values: Any) -> Any:
    """`linear_map(values)`. Both maps return the kind of array that they are given."""
    if library_of(values) == "torch":
        return _torch_function().apply(linear_map, adjoint, values)
    return linear_map(values)


@cache
def _torch_function() -> Any:
    torch = sys.modules["torch"]

    class Linear(torch.autograd.Function):  # type: ignore[name-defined]
        @staticmethod
        def forward(linear_map: LinearMap, adjoint: LinearMap, values: Any) -> Any:
            return linear_map(values)

        @staticmethod
        def setup_context(context: Any, inputs: tuple[Any, ...], output: Any) -> None:
            context.linear_map, context.adjoint, _ = inputs

        @staticmethod
        def jvp(context: Any, *tangents: Any) -> Any:
            return apply_linear(context.linear_map, context.adjoint, tangents[-1])

        @staticmethod
        def backward(context: Any, gradient: Any) -> tuple[None, None, Any]:
            if not gradient.isfinite().all():  # mixed precision overflows on purpose, and looks for that
                return None, None, torch.full_like(gradient, torch.nan)
            return None, None, apply_linear(context.adjoint, context.linear_map, gradient)

    return Linear
