"""The values that a metric accepts."""

from dataclasses import dataclass

import numpy as np

from nearkin.utils.containers.arrays import Matrix, as_dense, is_sparse
from nearkin.utils.errors import InputError

ANY_FINITE = float(np.finfo(np.float64).max)


@dataclass(frozen=True)
class Domain:
    largest: float = ANY_FINITE  # a value beyond this could make the formula overflow
    allows_nan: bool = False
    allows_negatives: bool = True

    def check(self, name: str, block: Matrix, first_row: int) -> None:
        """Raise an error that names the first cell that is not accepted."""
        cells = block.data if is_sparse(block) else block
        lowest = -self.largest if self.allows_negatives else 0
        if cells.size == 0 or (cells.dtype.kind != "f" and lowest < -1e20):
            return
        if lowest <= float(cells.min()) and float(cells.max()) <= self.largest:
            return
        cells = np.asarray(cells)
        refused = (cells < np.float64(lowest)) | (cells > np.float64(self.largest))
        if not self.allows_nan:
            refused |= np.isnan(cells)
        if not refused.any():
            return
        first = int(refused.argmax())
        if not is_sparse(block):
            row, column = divmod(first, block.shape[1])
        else:
            row, column = (
                int(np.searchsorted(block.indptr, first, "right")) - 1,
                block.indices[first],
            )
        value, where = cells.flat[first], f"in row {first_row + row}, column {column}"
        if np.isnan(value):
            raise InputError(
                f"{name} contains NaN {where}; only nan_euclidean and gower allow gaps"
            )
        if np.isinf(value):
            raise InputError(f"{name} contains infinity {where}")
        if value < 0 and not self.allows_negatives:
            raise InputError(f"Negative values in data: {name} has the distance {value:g} {where}")
        raise InputError(
            f"{name} contains {value:.3g} {where}; beyond ±{self.largest:.3g}, distances overflow"
        )


class SeriesDomain(Domain):
    def check(self, name: str, block: Matrix, first_row: int) -> None:
        if block.size and not max(block.values.max(), -block.values.min()) <= self.largest:
            row = block.row_of((~(np.abs(block.values) <= self.largest)).any(axis=1).argmax())
            super().check(name, block[[row]].values.T.reshape(1, -1), first_row + row)


class StringDomain(Domain):
    def check(self, name: str, block: Matrix, first_row: int) -> None:
        """Any code point will do."""


class LatLonDomain(Domain):
    """Latitudes and longitudes."""

    def check(self, name: str, block: Matrix, first_row: int) -> None:
        super().check(name, block, first_row)
        places = as_dense(block)
        for column, limit in enumerate((np.pi / 2, 2 * np.pi)):
            # The margin lets through a pole that was rounded to float32.
            outside = np.abs(places[:, column], dtype=np.float64) > limit * (1 + 1e-7)
            if outside.any():
                row = int(outside.argmax())
                raise InputError(
                    "haversine needs radians, latitude first, but row"
                    f" {first_row + row} of {name} is {places[row].tolist()}."
                    " Use np.radians on degrees"
                )
