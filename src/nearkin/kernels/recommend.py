"""Sparse scoring for recommendation."""

from typing import NamedTuple

import numpy as np

from nearkin.kernels.compiler import helper, kernel


class Links(NamedTuple):
    """A compressed sparse matrix."""

    starts: np.ndarray  # int64
    members: np.ndarray  # int32
    weights: np.ndarray  # float32


@helper
def _offer(scores: np.ndarray, members: np.ndarray, count: int, score: float, member: int) -> int:
    """Keep the highest scores in order, with ties going to the lowest member. Return the count."""
    place = count
    while place and (
        score > scores[place - 1] or (score == scores[place - 1] and member < members[place - 1])
    ):
        if place < len(scores):
            scores[place], members[place] = scores[place - 1], members[place - 1]
        place -= 1
    if place < len(scores):
        scores[place], members[place] = score, member
    return min(count + 1, len(scores))


@kernel
def most_alike(
    lines: np.ndarray,
    by_line: Links,
    by_column: Links,
    counts: np.ndarray,
    touched: np.ndarray,
    out_lines: np.ndarray,
    out_cosines: np.ndarray,
) -> None:
    """For some lines of a table of ones, give the other lines with the highest cosines, then 0s.

    Counts of shared columns are exact, so unlike `Index` this need not measure each pair again,
    which walks all of a popular item's users for every rare item. `counts` is scratch, all zeros.
    """
    for place in range(len(lines)):
        line, count, held = lines[place], np.uint64(0), 0
        counts[line] = 1  # so that it is not listed as touched
        for i in range(by_line.starts[line], by_line.starts[line + 1]):
            column = by_line.members[i]
            for j in range(
                np.uint64(by_column.starts[column]), np.uint64(by_column.starts[column + 1])
            ):
                other = np.uint64(by_column.members[j])
                before = counts[other]
                touched[count] = other
                count += np.uint64(before == 0)
                counts[other] = before + 1
        counts[line] = 0
        others, squares, least = out_lines[place], out_cosines[place], 0.0
        for i in range(count):
            other = np.uint64(touched[i])
            shared = np.float64(counts[other]) ** 2
            size = by_line.starts[other + np.uint64(1)] - by_line.starts[other]
            counts[other] = 0
            if shared >= least * size:
                # One division of whole numbers, so that equal cosines tie exactly.
                held = _offer(squares, others, held, shared / size, touched[i])
                least = squares[held - 1] * (1 - 1e-15) if held == len(others) else 0.0
        for i in range(len(others)):
            size = by_line.starts[line + 1] - by_line.starts[line]
            squares[i] = np.sqrt(squares[i] / size) if i < held else 0.0


@kernel
def top_products(
    lines: np.ndarray,
    left: Links,
    right: Links,
    seen: Links,
    popular: np.ndarray,
    totals: np.ndarray,
    strongest: np.ndarray,
    sources: np.ndarray,
    touched: np.ndarray,
    out_items: np.ndarray,
    out_scores: np.ndarray,
    out_sources: np.ndarray,
) -> None:
    """For some lines of left × right, give the unseen columns with the highest totals.

    Each comes with the source that added most to it. Places left over go to `popular` unseen
    columns, with the source -1, and then get the item -1. A line of -1 is an empty one. `totals`
    is scratch and all zeros, and weights are above 0.
    """
    for place in range(len(lines)):
        line, count, held = lines[place], np.uint64(0), 0
        first, last = (seen.starts[line], seen.starts[line + 1]) if line >= 0 else (0, 0)
        for i in range(first, last):
            totals[seen.members[i]] = -np.inf
        for i in range(
            left.starts[line] if line >= 0 else 0, left.starts[line + 1] if line >= 0 else 0
        ):
            source, weight = left.members[i], left.weights[i]
            for j in range(np.uint64(right.starts[source]), np.uint64(right.starts[source + 1])):
                item, term = np.uint64(right.members[j]), weight * right.weights[j]
                is_new = totals[item] == 0
                touched[count] = item
                count += np.uint64(is_new)
                totals[item] += term
                is_stronger = is_new | (term > strongest[item])
                sources[item] = source if is_stronger else sources[item]
                strongest[item] = term if is_stronger else strongest[item]
        items, scores = out_items[place], out_scores[place]
        for i in range(count):
            total = totals[np.uint64(touched[i])]
            if held < len(items) or total >= scores[held - 1]:
                held = _offer(scores, items, held, total, touched[i])
        for i in range(held):
            out_sources[place, i] = sources[items[i]]
        for candidate in popular:
            if held == len(items):
                break
            if totals[candidate] == 0:
                items[held], scores[held], out_sources[place, held] = candidate, 0, -1
                held += 1
        for i in range(held, len(items)):
            items[i] = -1
        for i in range(count):
            totals[np.uint64(touched[i])] = 0
        for i in range(first, last):
            totals[seen.members[i]] = 0


@kernel
def correct_ratings(
    targets: np.ndarray,
    raters: np.ndarray,
    by_target: Links,
    by_rater: Links,
    norms: np.ndarray,
    shrinkage: float,
    damping: float,
    dots: np.ndarray,
    overlaps: np.ndarray,
    best: np.ndarray,
    entries: np.ndarray,
    out: np.ndarray,
) -> None:
    """Estimate each (target, rater) residual from the rater's for the most similar targets.

    Similarity is the cosine of residuals, shrunk when few raters are shared. Targets come sorted,
    so that each one's similarities are summed once. `dots` and `overlaps` are scratch, all zeros.
    """
    for place in range(len(targets)):
        target, rater = targets[place], raters[place]
        if place == 0 or target != targets[place - 1]:
            _add_overlaps(target, by_target, by_rater, 1, dots, overlaps)
        held = 0
        for i in range(by_rater.starts[rater], by_rater.starts[rater + 1]):
            other = by_rater.members[i]
            if other != target and dots[other] > 0:
                trust = overlaps[other] / (overlaps[other] + shrinkage)
                held = _offer(
                    best, entries, held, trust * dots[other] / (norms[target] * norms[other]), i
                )
        total, weight = 0.0, damping
        for i in range(held):
            total, weight = total + best[i] * by_rater.weights[entries[i]], weight + best[i]
        out[place] = total / weight
        if place == len(targets) - 1 or target != targets[place + 1]:
            _add_overlaps(target, by_target, by_rater, 0, dots, overlaps)


@helper
def _add_overlaps(
    target: int,
    by_target: Links,
    by_rater: Links,
    keep: int,
    dots: np.ndarray,
    overlaps: np.ndarray,
) -> None:
    """With `keep` 0 this clears what it added before, in no more time than that took."""
    for i in range(by_target.starts[target], by_target.starts[target + 1]):
        rater, residual = by_target.members[i], by_target.weights[i]
        for j in range(np.uint64(by_rater.starts[rater]), np.uint64(by_rater.starts[rater + 1])):
            other = np.uint64(by_rater.members[j])
            dots[other] = keep * (dots[other] + residual * by_rater.weights[j])
            overlaps[other] = keep * (overlaps[other] + 1)
