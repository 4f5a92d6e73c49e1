"""`fit_table` as a scikit-learn estimator. Nothing else in mfop imports scikit-learn."""

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mfop.data.arrays import find_constant_columns
from mfop.models.table import fit_table

try:
    from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
    from sklearn.utils import check_array, check_random_state
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "mfop.TableRegressor needs scikit-learn; install mfop's extra 'sklearn'"
    ) from error

_MIN_ROW_COUNT = 3


class TableRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """`fit_table` as a scikit-learn regressor, for `Pipeline`, `cross_val_score` and the like.

    Parameters
    ----------
    low : (x, y), callable, or a list of them, optional
        The low fidelities, as for `fit_table`. Every fit uses them whole, and as they are: the
        earlier steps of a `Pipeline` do not transform them.
    method, steps, seconds
        As for `fit_table`.
    random_state : int, RandomState or None
        An int is `fit_table`'s `seed`. Otherwise the seed is drawn from it.

    Attributes
    ----------
    model_ : TableModel
        The fitted model, with `validation`, `suggest_runs` and `save`.

    Examples
    --------
    >>> x = np.linspace(0, 1, 8)[:, None]
    >>> regressor = mfop.TableRegressor(steps=5).fit(x, 2 * x[:, 0] + 1)
    >>> regressor.predict([[0.5]]).round(2).tolist()
    [2.0]
    """

    def __init__(
        self,
        low: Any = None,
        *,
        method: str = "kriging",
        steps: int | None = None,
        seconds: float | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.low = low
        self.method = method
        self.steps = steps
        self.seconds = seconds
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, noise_std: ArrayLike | None = None) -> Self:
        """Fit the high-fidelity rows.

        Parameters
        ----------
        X : (rows, inputs)
            A DataFrame may have text or categorical columns.
        y : (rows,) or (rows, outputs)
            With no missing values, as scikit-learn's scorers require.
        noise_std : float, (rows,) or (rows, outputs), optional
            The known noise of each row.

        Returns
        -------
        TableRegressor
            This estimator.

        Raises
        ------
        ValueError
            If there are fewer than three rows, or for any reason that `fit_table` gives.

        Examples
        --------
        >>> table = pd.DataFrame({"load": [1, 2, 3, 4], "rig": ["A", "B", "A", "B"]})
        >>> regressor = mfop.TableRegressor(steps=2).fit(table, [2, 4, 6, 8], noise_std=0.1)
        >>> regressor.model_.input_names
        ('load', 'rig')
        """
        validate_data(self, X, y, skip_check_array=True)  # records the columns' names and number
        inputs = self._convert_inputs(X, _MIN_ROW_COUNT)
        outputs = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        if isinstance(y, pd.DataFrame):  # so that those of `low` are matched by name
            outputs = pd.DataFrame(outputs, columns=y.columns)
        if isinstance(noise_std, pd.Series | pd.DataFrame):  # matched by position, as X and y are
            noise_std = noise_std.reset_index(drop=True)
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31 - 1)
        self.model_ = fit_table(
            (inputs, outputs),
            self.low,
            noise_std=noise_std,
            method=self.method,
            seed=int(seed),
            steps=self.steps,
            seconds=self.seconds,
        )
        return self

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """Predict at the rows of `X`.

        An input that was constant in training is ignored with a warning, and not refused, because
        a fold of a cross-validation can make one constant.

        Parameters
        ----------
        X : (rows, inputs)
            With the columns of `fit`, in the same order.
        return_std : bool
            Whether to return the standard deviation of a new measurement too.

        Returns
        -------
        ndarray, or a pair of them
            Shaped as `y` was.

        Raises
        ------
        ValueError
            If the columns differ from those of `fit`, or a category is new.

        Examples
        --------
        >>> regressor = mfop.TableRegressor(steps=2).fit([[1], [2], [3], [4]], [2, 4, 6, 8])
        >>> mean, std = regressor.predict([[1.5], [2.5]], return_std=True)
        >>> mean.round(1).tolist(), std.shape
        ([3.0, 5.0], (2,))
        """
        check_is_fitted(self)
        inputs = self._convert_inputs(X, 1)
        validate_data(self, X, reset=False, skip_check_array=True)
        ranges = np.asarray(self.model_.input_ranges)
        for index in np.flatnonzero(find_constant_columns(ranges)):
            column = inputs.iloc[:, index]
            if not _is_numeric(column):
                continue
            if not np.allclose(column, ranges[0, index], atol=0):
                message = f"input {column.name!r} was constant in training, so it is ignored"
                warnings.warn(message, stacklevel=2)
            inputs.isetitem(index, ranges[0, index])
        return self.model_.predict(inputs, return_std=return_std)

    def _convert_inputs(self, X: ArrayLike, min_row_count: int) -> pd.DataFrame:
        """A copy with a default index. scikit-learn validates it, unless it has text columns."""
        if isinstance(X, pd.DataFrame) and not all(_is_numeric(column) for _, column in X.items()):
            return X.reset_index(drop=True)
        values = check_array(
            X, dtype=np.float64, ensure_min_samples=min_row_count, estimator=self, input_name="X"
        )
        return pd.DataFrame(values, columns=getattr(X, "columns", None), copy=True)


def _is_numeric(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column)
