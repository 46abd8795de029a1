"""One Euclidean space, joined from several members' trees and networks and the columns that
matter."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearkin.kernels.rules.boosting import Forest
from nearkin.rules.groups import dealt_out
from nearkin.rules.spaces import network, trees
from nearkin.rules.spaces.coding import Coding
from nearkin.rules.spaces.network import Network
from nearkin.rules.spaces.targets import Targets
from nearkin.search.index import Index
from nearkin.utils.errors import InputError
from nearkin.utils.threads import for_each, spans, thread_count

KINDS = ("trees", "network", "nonlinear")  # The last is both.
_WIDE = 200  # columns of numbers
_MOST_OUTPUTS = 30
_MOST_COORDINATES = 96
# The say of the trees' columns, of their total and of the networks.
_MIXES = (
    (0.4, 0.4, 1),
    (0.15, 0.5, 1),
    (0.3, 1, 1),
    (0.7, 0.7, 1),
    (0.6, 2, 1),
    (0, 0, 1),
    (0.3, 1, 0),
)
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
    def restored(cls, saved: dict[str, Any]) -> "Space":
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
    mix = _best_mix(each, X, targets, held) if forests and networks else _MIXES[-1 - (not forests)]
    parts = zip(*(space.forest for space in each), strict=True) if forests else ()
    forest = Forest(*map(np.concatenate, parts)) if forests else None
    whole = Space(coding, edges, forest, [n for space in each for n in space.networks], np.empty(0))
    return replace(whole, axes=_axes(whole, X, mix))


def _unit(block: np.ndarray) -> float:
    """Return one over a usual distance between neighbours, which is what a block's say goes by."""
    if not block.shape[1]:
        return 0
    reach = Index(block).search_stored(np.arange(min(300, len(block))), min(20, len(block) - 1))[0][
        :, -1
    ]
    # A block of few dimensions has very close neighbours, and would drown the others.
    length = max(np.sqrt(np.mean(reach**2)), 0.15 * np.sqrt(block.var(axis=0).sum()))
    return 1 / length if length > 0 else 0


def _best_mix(
    members: list[Space], X: np.ndarray, targets: Targets, held: list[np.ndarray]
) -> tuple[float, ...]:
    """Judge each mix by the squared error of its vote, for the rows that a member did not learn."""
    losses = np.zeros((len(_MIXES), 3))
    values = np.eye(targets.n_classes)[targets.values] if targets.n_classes else targets.values
    for member, rows in zip(members, held, strict=True):
        own, rows = np.setdiff1d(np.arange(len(X)), rows)[:8000], rows[:600]
        blocks = member.blocks(X[np.append(own, rows)])[:3]
        blocks = [block * _unit(block[:3000]) for block in blocks]
        for place, mix in enumerate(_MIXES):
            points = np.hstack([say * b for say, b in zip(mix, blocks, strict=True) if say])
            distances, ids = Index(points[: len(own)]).search(points[len(own) :], min(71, len(own)))
            for j, k in enumerate(np.minimum([8, 25, 70], len(own) - 1)):
                votes = np.exp(-4 * distances[:, :k] / (distances[:, k, None] + 1e-30))
                means = np.einsum(
                    "qk,qkc->qc", votes / votes.sum(1)[:, None], values[own[ids[:, :k]]]
                )
                losses[place, j] += np.square(means - values[rows]).sum(1) @ targets.weights[rows]
    # The first mix is the usual best, and a few held rows must show clearly that it is not.
    return _MIXES[int((losses.min(axis=1) * np.r_[0.99, np.ones(len(_MIXES) - 1)]).argmin())]


def _axes(space: Space, X: np.ndarray, mix: tuple[float, ...]) -> np.ndarray:
    """Weigh the blocks, and keep the principal components of the whole."""
    blocks = space.blocks(some := X[:3000])
    columns = space.coding.columns
    if space.forest is not None:
        matters = blocks[0].reshape(len(some), X.shape[1], -1).var(axis=0).sum(axis=1)
    else:
        sizes = sum(np.square(each.first).sum(axis=1) for each in space.networks)
        matters = np.bincount(columns, sizes * blocks[3].var(axis=0), X.shape[1]) ** 2
    spreads = np.bincount(columns, blocks[3].var(axis=0), X.shape[1])
    by_feature = np.sqrt(np.sqrt(matters) / np.maximum(spreads, 1e-9))[columns]
    scales = [np.full(b.shape[1], say * _unit(b)) for say, b in zip(mix, blocks, strict=False)]
    scales.append(by_feature * _RESEMBLANCE * _unit(blocks[3] * by_feature))
    points = np.hstack(blocks) * (scale := np.concatenate(scales))
    points -= points.mean(axis=0)
    is_narrow = points.shape[1] < 300
    basis = (
        np.eye(len(scale)) if is_narrow else np.linalg.qr(points.T @ (points @ points[:200].T))[0]
    )
    variances, directions = np.linalg.eigh((scores := points @ basis).T @ scores)
    count = 1 + np.searchsorted(np.cumsum(variances[::-1]), 0.9995 * variances.sum())
    most = _MOST_COORDINATES if len(X) < 50_000 else _MOST_COORDINATES // 3
    return scale[:, None] * (basis @ directions[:, ::-1][:, : min(int(count), most)])
