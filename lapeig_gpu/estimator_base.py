"""What the scikit-learn estimators share."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .inputs import check_shape, home_of, to_host, to_numeric
from .result import Eigenmap


class GraphEstimator(BaseEstimator):
    """It is fitted once it has a result."""

    affinity: str
    result_: Eigenmap

    def _record_features(self, X: Any) -> None:
        is_empty_list = isinstance(X, list | tuple) and not X  # in which scikit-learn seeks a first row
        validate_data(self, np.empty(0) if is_empty_list else X, skip_check_array=True)

    def _fitted_result(self, X: Any) -> Eigenmap:
        """Checks new points against the fit."""
        check_is_fitted(self)
        check_shape(to_numeric(X, home_of(X)).shape, least_rows=1)
        validate_data(self, X, skip_check_array=True, reset=False)
        return self.result_

    def __getstate__(self) -> dict[str, Any]:
        return {name: to_host(value) for name, value in super().__getstate__().items()}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "result_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.affinity == "precomputed"
        tags.input_tags.positive_only = self.affinity != "radius"
        return tags
