"""A space from a small network, trained so that a soft vote of neighbours is right.

It follows ModernNCA (Ye and others, 2024): a gate for each feature, then a linear map plus one
hidden layer, with a softmax of minus the distance within each batch.
"""

from typing import NamedTuple

import numpy as np

from nearkin.rules.spaces.targets import Targets
from nearkin.utils.threads import stop_if_abandoned

_QUERIES = 384
_WEIGHT_DECAY = 0.05
_CHECKS = (15, 30, 50, 80, 120, 170, 230, 300, 400, 520, 660, 820, 1000, 1200)


class Design(NamedTuple):
    coordinates: int  # 0 to predict the target directly, and take the outputs as coordinates
    hidden_units: int
    batch: int
    steps: int
    learning_rate: float
    dropout: float


FOR_TABLES = Design(32, 128, 768, 400, 6e-3, 0.1)
# Among hundreds of like features, such as an image's, a soft vote learns too slowly.
FOR_WIDE_ROWS = Design(0, 256, 256, 660, 1.5e-3, 0.5)


class Network(NamedTuple):
    first: np.ndarray  # features × (hidden units, then the linear map's coordinates)
    bias: np.ndarray
    second: np.ndarray  # hidden units × coordinates

    def __call__(self, X: np.ndarray) -> np.ndarray:
        both, hidden = X @ self.first, len(self.bias)
        return both[:, hidden:] + np.maximum(both[:, :hidden] + self.bias, 0) @ self.second


def _soft_neighbors(
    queries: np.ndarray, points: np.ndarray, weights: np.ndarray, are_own: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distances, and the shares of the vote. Own queries are the first points."""
    distances = (-2 * queries) @ points.T
    distances += np.einsum("ij,ij->i", points, points)
    distances += np.einsum("ij,ij->i", queries, queries)[:, None]
    np.sqrt(np.maximum(distances, 1e-4, out=distances), out=distances)
    if are_own:
        np.fill_diagonal(distances, 1e6)
    shares = distances.min(axis=1, keepdims=True) - distances
    # Far smaller shares would be denormal numbers, which are slow.
    np.exp(np.maximum(shares, -30, out=shares), out=shares)
    if np.ptp(weights):
        shares *= weights
    shares /= shares.sum(axis=1, keepdims=True)
    return distances, shares


def _loss(shares: np.ndarray, asking: Targets, voters: Targets) -> tuple[float, np.ndarray]:
    """Return the mean loss, and its gradient in each distance. This overwrites the shares."""
    if asking.n_classes:
        is_same = asking.values[:, None] == voters.values
        right = np.einsum("ij,ij->i", shares, is_same)[:, None]
        # The floor keeps a mislabelled row, or one with no classmate here, from taking over.
        shares *= is_same - right
        shares *= asking.weights[:, None] / (right + np.float32(1e-3))
        return float(-np.mean(np.log(right[:, 0] + 0.03) * asking.weights)), shares
    means = shares @ voters.values
    misses = asking.values - means
    shares *= np.dot(misses, voters.values.T) - (misses * means).sum(axis=1, keepdims=True)
    return float(np.square(misses).mean()), shares


def train(X: np.ndarray, targets: Targets, held: np.ndarray, design: Design, seed: int) -> Network:
    """Return the average of recent steps that does best on the `held` rows."""
    rng, width, units = np.random.default_rng(seed), X.shape[1], design.hidden_units
    own, held = np.setdiff1d(np.arange(len(X)), held), held[:1000]
    outputs = design.coordinates or targets.n_classes or targets.values.shape[1]

    def uniform(inputs: int, *shape: int) -> np.ndarray:
        return (rng.uniform(-1, 1, shape) / np.sqrt(inputs)).astype(np.float32)

    gate, first = np.ones((width, 1), np.float32), uniform(width, width, units + outputs)
    weights = [gate, first, uniform(width, units), uniform(units, units, outputs)]
    momenta, second_moments, averages = ([np.zeros_like(w) for w in weights] for _ in range(3))
    dropouts = (rng.random((2 * design.batch, units)) >= design.dropout) / np.float32(
        1 - design.dropout
    )
    voters, results = rng.permutation(own)[:3000], list[tuple[float, Network]]()
    for step in range(1, design.steps + 1):
        stop_if_abandoned()
        rows = own[rng.choice(len(own), min(design.batch, len(own)), replace=False)]
        dropout = dropouts[rng.integers(design.batch) :][: len(rows)]
        gradients = _gradients(weights, X[rows], targets.take(rows), dropout, design)
        for i, (w, gradient) in enumerate(zip(weights, gradients, strict=True)):  # AdamW
            learning_rate = design.learning_rate * (5 if w is gate else 1)
            momenta[i] += 0.1 * (gradient - momenta[i])
            second_moments[i] += 0.001 * (gradient**2 - second_moments[i])
            scale = learning_rate * (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)
            w *= 1 - learning_rate * (0.02 if w is gate else _WEIGHT_DECAY)
            w -= scale * momenta[i] / (np.sqrt(second_moments[i]) + 1e-9)
            averages[i] += max(16 / design.steps, 3 / (step + 2)) * (w - averages[i])
        if step in _CHECKS:
            gated = averages[0] * averages[1]
            gated[:, units:] *= 2
            network = Network(gated, averages[2].copy(), 2 * averages[3])
            points, asking = network(X[held]), targets.take(held)
            # Outputs grow too sure long before they order the rows worse, so a vote judges them
            # too.
            shares = _soft_neighbors(points, network(X[voters]), targets.weights[voters], False)[1]
            results.append((_loss(shares, asking, targets.take(voters))[0], network))
            if min(loss for loss, _ in results) < min(loss for loss, _ in results[-2:]):
                break
    return min(results, key=lambda result: result[0])[1]


def _vote_gradient(points: np.ndarray, targets: Targets) -> np.ndarray:
    count = min(_QUERIES, len(points))
    distances, shares = _soft_neighbors(points[:count], points, targets.weights, True)
    pulls = _loss(shares, targets.take(np.arange(count)), targets)[1]
    pulls /= distances
    gradient = points * pulls.sum(axis=0)[:, None] - pulls.T @ points[:count]
    gradient[:count] += points[:count] * pulls.sum(axis=1)[:, None] - pulls @ points
    return gradient / count


def _output_gradient(outputs: np.ndarray, targets: Targets) -> np.ndarray:
    """That of the cross-entropy, or of the squared error."""
    if not targets.n_classes:
        return (outputs - targets.values) / len(outputs)
    shares = np.exp((outputs - outputs.max(axis=1, keepdims=True)).clip(-30))
    shares /= shares.sum(axis=1, keepdims=True)
    shares[np.arange(len(shares)), targets.values] -= 1
    return shares * (targets.weights[:, None] / len(shares))


def _gradients(
    weights: list[np.ndarray], X: np.ndarray, targets: Targets, dropout: np.ndarray, design: Design
) -> list[np.ndarray]:
    (gate, first, bias, second), units = weights, design.hidden_units
    both = (X * gate.T) @ first
    hidden = np.maximum(both[:, :units] + bias, 0) * dropout
    points = 2 * (both[:, units:] + hidden @ second)
    in_points = 2 * (_vote_gradient if design.coordinates else _output_gradient)(points, targets)
    both[:, units:], both[:, :units] = in_points, (in_points @ second.T) * dropout * (hidden > 0)
    in_first = X.T @ both
    in_gate = np.einsum("ij,ij->i", in_first, first)[:, None]
    return [in_gate, in_first * gate, both[:, :units].sum(axis=0), hidden.T @ in_points]
