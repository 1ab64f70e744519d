"""What a result says about itself, in words and as JSON fields."""

from dataclasses import fields
from typing import Any


def public_fields(result: Any, without: tuple[str, ...] = ()) -> dict[str, Any]:
    names = (each.name for each in fields(result) if not each.name.startswith("_"))
    return {name: getattr(result, name) for name in names if name not in without}


def numbers_in_a_line(values: Any, most: int = 10) -> str:
    return " ".join(f"{value:.5g}" for value in values[:most]) + (" ..." if len(values) > most else "")


def solver_facts(result: Any) -> dict[str, str]:
    """The facts that an Eigenmap and a Spectrum share."""
    facts = {
        "components": f"{result.n_connected_components:,} connected",
        "residuals": f"at most {result.residuals.max():.1e} after {result.n_iter} iterations",
        "search": result.search,
        "device": result.device,
    }
    return {name: fact for name, fact in facts.items() if fact != "none"}
