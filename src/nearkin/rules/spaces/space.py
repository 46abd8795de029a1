"""One Euclidean space, joined from several members' trees and networks and the columns that
matter."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearkin.kernels.rules.boosting import Forest
from nearkin.rules.groups import dealt_out
from nearkin.rules.spaces import network, trees
from nearkin.rules.spaces.coding import Coding
from nearkin.rules.spaces.mixing import (
    NETWORKS_ALONE,
    TREES_ALONE,
    Trial,
    best_place,
    best_says,
    block_unit,
)
from nearkin.rules.spaces.network import Network
from nearkin.rules.spaces.targets import Targets
from nearkin.utils.errors import InputError
from nearkin.utils.threads import for_each, spans, thread_count

KINDS = ("trees", "network", "nonlinear")  # The last is both.
_WIDE = 200  # columns of numbers
_MOST_OUTPUTS = 30
_MOST_COORDINATES = 96
_FEWEST_ROWS_FOR_PLACES, _PLACE_COLUMNS = 3000, 4
# Without this, neighbours would agree in their predicted target and perhaps in nothing else.
_RESEMBLANCE = 0.3


@dataclass(frozen=True)
class Space:
    coding: Coding
    edges: np.ndarray  # of the bins
    forest: Forest | None  # all the members' trees
    networks: list[Network]
    axes: np.ndarray  # from the blocks, side by side, to the coordinates

    def blocks(self, X: np.ndarray) -> list[np.ndarray]:
        """Return the trees' columns, their total, the networks' coordinates and the coded rows."""
        coded, nothing = self.coding(X), np.empty((len(X), 0))
        by_column = total = nothing
        if self.forest is not None:
            parts = trees.contributions(self.forest, trees.binned(X, self.edges))
            by_column, total = parts.reshape(len(X), -1), parts.sum(axis=1)
        # In float64, since BLAS rounds a row by its place in the batch.
        wide = coded.astype(np.float64)
        return [by_column, total, np.hstack([nothing, *(n(wide) for n in self.networks)]), wide]

    def __call__(self, X: np.ndarray, threads: int = 1) -> np.ndarray:
        out = np.empty((len(X), self.axes.shape[1]), np.float32)

        def place(rows: slice) -> None:
            out[rows] = np.hstack(self.blocks(X[rows])) @ self.axes

        for_each(place, spans(len(X), 512), threads)
        return out

    def saved(self) -> dict[str, Any]:
        return {
            "coding": self.coding._asdict(),
            "edges": self.edges,
            "forest": None if self.forest is None else self.forest._asdict(),
            "networks": [each._asdict() for each in self.networks],
            "axes": self.axes,
        }

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> Space:
        forest, edges = saved["forest"] and Forest(**saved["forest"]), saved["edges"]
        if forest and not (
            trees.is_sound(forest, len(edges)) and len(edges) == len(saved["coding"]["fills"])
        ):
            raise InputError("the trees do not match the columns")
        networks = [Network(**each) for each in saved["networks"]]
        return cls(Coding(**saved["coding"]), edges, forest, networks, saved["axes"])


def learn_space(
    X: np.ndarray,
    is_category: np.ndarray,
    targets: Targets,
    units: np.ndarray,
    kind: str,
    members: int,
    seed: int,
) -> Space:
    """Each member stops by other `units` of rows, which it does not learn from."""
    is_wide, is_few = (~is_category).sum() > _WIDE, targets.n_classes <= _MOST_OUTPUTS
    has_trees = kind == "trees" or (kind == "nonlinear" and is_few and not is_wide)
    coding = Coding.fit(X, is_category, 0 if is_wide else 8 if X.shape[1] > 30 else 16)
    edges = trees.bin_edges(X, is_category) if has_trees else np.empty((0, 0))
    coded = np.vstack([coding(X[rows]) for rows in spans(len(X), 2000)])
    bins = trees.binned(X, edges) if has_trees else edges
    design = network.FOR_WIDE_ROWS if is_wide and is_few else network.FOR_TABLES
    design = design._replace(steps=2 * design.steps) if len(X) > 12_000 and members > 1 else design
    classes = targets.values if targets.n_classes else np.zeros(len(X), int)
    units = units if units.max() >= 8 else np.arange(len(X))
    folds = dealt_out(classes, units, 8 if len(X) > 2000 else 5, seed)
    held = [rows for member in range(members) if len(rows := np.flatnonzero(folds == member))]
    forests: dict[int, Forest] = {}
    networks: dict[int, Network] = {}

    def fit(job: int) -> None:
        member = job % len(held)
        if job >= len(held) and has_trees:
            forests[member] = trees.boost(bins, is_category, targets, held[member], seed + member)
        elif job < len(held) and kind != "trees":
            networks[member] = network.train(coded, targets, held[member], design, seed + member)

    for_each(fit, range(2 * len(held)), thread_count(None) if members > 1 else 1)
    each = [
        Space(coding, edges, forests.get(m), [networks[m]] if networks else [], np.empty(0))
        for m in range(len(held))
    ]
    parts = zip(*(space.forest for space in each), strict=True) if forests else ()
    forest = Forest(*map(np.concatenate, parts)) if forests else None
    whole = Space(coding, edges, forest, [n for space in each for n in space.networks], np.empty(0))
    some = whole.blocks(X[:3000])
    matters = _column_importances(whole, some)
    numbers = _finest_numbers(coding, matters, X, is_wide)
    says: Sequence[float] = TREES_ALONE if forests else NETWORKS_ALONE
    place = np.zeros(len(numbers))
    if (forests and networks) or len(numbers):
        trials = [_trial(*pair, X, targets, numbers) for pair in zip(each, held, strict=True)]
        says = best_says(trials) if forests and networks else says
        place = best_place(trials, says)
    scales = [np.full(some[b].shape[1], say * block_unit(some[b])) for b, say in enumerate(says)]
    spreads = np.bincount(coding.columns, some[3].var(axis=0), X.shape[1])
    plain = np.sqrt(np.sqrt(matters) / np.maximum(spreads, 1e-9))[coding.columns]
    plain *= _RESEMBLANCE * block_unit(some[3] * plain)
    # What may be lost goes by the rest, since a place has a huge spread.
    slack = 5e-4 * (np.hstack(some).var(axis=0) @ np.concatenate([*scales, plain]) ** 2)
    plain[numbers] = np.hypot(plain[numbers], place)
    axes = _principal_axes(np.hstack(some), np.concatenate([*scales, plain]), slack)
    most = _MOST_COORDINATES if len(X) < 50_000 else _MOST_COORDINATES // 3
    return replace(whole, axes=axes[:, :most].copy())


def _column_importances(space: Space, blocks: list[np.ndarray]) -> np.ndarray:
    width = len(space.coding.fills)
    if space.forest is not None:
        return blocks[0].reshape(len(blocks[0]), width, -1).var(axis=0).sum(axis=1)
    sizes = sum(np.square(each.first).sum(axis=1) for each in space.networks)
    return np.bincount(space.coding.columns, sizes * blocks[3].var(axis=0), width) ** 2


def _finest_numbers(
    coding: Coding, matters: np.ndarray, X: np.ndarray, is_wide: bool
) -> np.ndarray:
    """Return the coded features of the chief columns that have many different values."""
    if is_wide or len(X) < _FEWEST_ROWS_FOR_PLACES:
        return np.empty(0, int)
    columns = coding.number_columns
    fine = [j for j in np.argsort(-matters[columns]) if len(np.unique(X[:3000, columns[j]])) > 100]
    return np.array(fine[:_PLACE_COLUMNS], int) + len(coding.columns) - len(columns)


def _trial(
    member: Space, held: np.ndarray, X: np.ndarray, targets: Targets, numbers: np.ndarray
) -> Trial:
    rows = np.append(np.setdiff1d(np.arange(len(X)), held)[:12_000], held := held[:800])
    *blocks, coded = member.blocks(X[rows])
    blocks = [block * block_unit(block[:3000]) for block in blocks]
    return Trial(blocks, coded[:, numbers], targets.take(rows), len(held))


def _principal_axes(points: np.ndarray, scale: np.ndarray, slack: float) -> np.ndarray:
    """Return the map that scales the points and keeps all but `slack` of their variance."""
    points = (points - points.mean(axis=0)) * scale
    is_narrow = points.shape[1] < 300
    basis = (
        np.eye(len(scale)) if is_narrow else np.linalg.qr(points.T @ (points @ points[:200].T))[0]
    )
    variances, directions = np.linalg.eigh((scores := points @ basis).T @ scores)
    count = max(1, np.count_nonzero(np.cumsum(variances) > slack * len(points)))
    return scale[:, None] * (basis @ directions[:, ::-1][:, :count])
