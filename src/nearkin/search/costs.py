"""What work costs, in rough processor cycles. These steer the choice of engine, never an answer.

`python -m benchmarks "fit costs"` measures them, and `"planner audit"` judges the choices they
make. A pair is a `Line`: so many cycles, and so many more for each column.
"""

from functools import cache
from typing import NamedTuple

from nearkin.kernels.codegen.targets import best_target


class Line(NamedTuple):
    fixed: float
    per_column: float

    def at(self, columns: float) -> float:
        return self.fixed + self.per_column * columns


# Measuring and collecting
MEASURE_FLOATS = Line(15, 0.45)  # one distance, with the row in the cache
MEASURE_BYTES = Line(15, 0.1)
MEASURE_SPARSE_PRODUCT = Line(15, 4)  # for each stored value
MEASURE_SPARSE_MERGE = Line(15, 25)
MEASURE_SPARSE_DENSELY = Line(15, 10)
FETCH_ROW = Line(50, 0.25)  # from memory, for each byte
STREAM_BYTE = 0.1  # in order, from the last cache or from memory
REJECT_PAIR = 5
COLLECT_NEIGHBOR = 200
ROUGH_POWER_FACTOR = 6  # a bound with any power, against one with a square

# Bounding one pair in a scan with AVX2, by the quantizer's name
BOUND_PAIR = {
    "float32": Line(0.5, 1 / 12),
    "int16": Line(0.5, 1 / 23),
    "int8": Line(0.5, 1 / 43),
    "int4": Line(0.5, 1 / 43),
    "uint8": Line(0.5, 1 / 40),
    "float32 with gaps": Line(0.5, 1 / 5.5),
    "float32 Gower": Line(0.5, 1 / 4),
    "float32 Canberra": Line(0.5, 1 / 2.5),
    "float32 Bray-Curtis": Line(0.8, 1 / 4),
    "bit": Line(0.5, 1 / 200),
    "category": Line(0.5, 1 / 45),
}
SHORTLIST = 6000  # for each query
OFFER = 60  # to put one row on a shortlist, and to drop it again
FINER_CODES_FACTOR = 1.85
JOIN_FACTORS = 0.55, 0.3  # a self-join against its scan: on bounds, and on the rows that they leave
DISTANCE_TO_CENTER = Line(5, 1 / 12)
OPEN_NODE = Line(70, 1.5)  # of a kd-tree, for each byte of a row
TREE_QUERY_AT_BEST = Line(1500, 200)  # for each of up to eight columns

# Sequences
WARP_CELL = 0.1  # in float32, with some skipped

# Building, for each row
SETUP = 2e6  # once: the Python around any build and its pilot
ENCODE_SCALARS = Line(180, 2)
ENCODE_COUNTS = Line(40, 1)
ENCODE_FLOATS = Line(40, 9)  # with gaps, or for ratios
BUILD_NARROW_TREE = Line(250, 8)
BUILD_WIDE_TREE = Line(150, 20)
COUNT_CHARACTERS = Line(200, 40)
INVERT_VALUE = 60  # for each stored value
SAMPLE = Line(2e6, 10)  # a look at a sample, for each of its values

# Work that is too little to repay something
WAKE_THREAD = 600_000
CHECKPOINT = 200_000  # a return to Python during a scan
CALL = 600_000  # the Python around a search that is not one compiled call
PILOT = 3e7  # If measuring every pair takes less, no engine can waste much.


@cache
def bound_pair(quantizer: str) -> Line:
    """Return the cost on this processor."""
    line, pace = BOUND_PAIR[quantizer], best_target().pace
    products = {"int16": pace.shorts, "int8": pace.bytes, "int4": pace.bytes}
    return Line(line.fixed / pace.plain, line.per_column / products.get(quantizer, pace.plain))
