"""FAISS is optional, and all its wheels install under one name."""

from typing import Any

from ..errors import Message, Option


def load_faiss(on_gpu: bool) -> Any:
    extra = "faiss-gpu" if on_gpu else "faiss-cpu"
    remedy = f"Install lapeig_gpu's {extra} extra (pip install \".[{extra}]\"), or use search='auto'."
    try:
        import faiss
    except (ImportError, RuntimeError) as error:  # faiss-gpu raises the second without its CUDA libraries
        raise ImportError(
            Message(Option("search", "faiss"), f" needs FAISS, which did not load: {error}. {remedy}")
        ) from error
    if on_gpu and not hasattr(faiss, "StandardGpuResources"):
        raise ImportError(f"The installed FAISS has no GPU code. Uninstall it first. {remedy}")
    return faiss
