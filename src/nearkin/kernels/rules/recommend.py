"""Sparse scoring for recommendation."""

from typing import NamedTuple

import numpy as np

from nearkin.kernels.codegen.compiler import helper, kernel


class Csr(NamedTuple):
    """A compressed sparse matrix."""

    starts: np.ndarray  # int64
    members: np.ndarray  # int32
    weights: np.ndarray  # float32


class Hubs(NamedTuple):
    """The few columns that so many lines have that walking them for each would be quadratic."""

    ranks: np.ndarray  # for each column, its place among the hubs by rising size, or -1
    starts: np.ndarray
    members: np.ndarray  # of each hub, by rising size of the line and then by its number
    masks: np.ndarray  # for each line, a bit for each of its hubs, in uint64 words


# A line is compared with at most this many others that share nothing but hubs with it.
HUB_CANDIDATES = 4096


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


@helper
def _size(table: Csr, line: int) -> int:
    return table.starts[line + 1] - table.starts[line]


@helper
def _shared_hubs(hubs: Hubs, line: int, other: int) -> int:
    count = 0
    for word in range(hubs.masks.shape[1]):
        bits = hubs.masks[line, word] & hubs.masks[other, word]
        while bits:
            bits &= bits - np.uint64(1)
            count += 1
    return count


@helper
def _next_larger(by_line: Csr, members: np.ndarray, low: int, high: int, size: int) -> int:
    """Bisect for the first member in a range, sorted by size, that is larger than `size`."""
    while low < high:
        middle = (low + high) // 2
        if _size(by_line, members[middle]) > size:
            high = middle
        else:
            low = middle + 1
    return low


@helper
def _offer_from_hubs(
    line: int,
    by_line: Csr,
    hubs: Hubs,
    counts: np.ndarray,
    touched: np.ndarray,
    count: int,
    squares: np.ndarray,
    others: np.ndarray,
    held: int,
) -> tuple[int, int]:
    """Offer the lines that share only hubs with this one. Return the new `count` and `held`.

    This is prefix filtering. A line of size s that is first met when r hubs are left shares at most
    min(r, s) columns. From s = r on, that bound on its cosine only falls, so the walk may stop.
    """
    left, most = _shared_hubs(hubs, line, line), count + HUB_CANDIDATES
    for hub in range(len(hubs.starts) - 1 if left else 0):
        if not (hubs.masks[line, hub // 64] >> np.uint64(hub % 64)) & np.uint64(1):
            continue
        j, end = hubs.starts[hub], hubs.starts[hub + 1]
        while j < end and count < most:
            other = hubs.members[j]
            size, j = _size(by_line, other), j + 1
            bound = min(left, size) ** 2 / size
            if held == len(others) and (
                bound < squares[-1] or (bound == squares[-1] and other > others[-1])
            ):
                j = end if size >= left else _next_larger(by_line, hubs.members, j, end, size)
            elif counts[other] == 0:
                counts[other], touched[count] = 1, other
                count += 1
                shared = _shared_hubs(hubs, line, other)
                held = _offer(squares, others, held, shared**2 / size, other)
        left -= 1
    return count, held


@kernel
def most_alike(
    lines: np.ndarray,
    by_line: Csr,
    by_column: Csr,
    hubs: Hubs,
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
            if hubs.ranks[column] >= 0:
                continue
            for j in range(
                np.uint64(by_column.starts[column]), np.uint64(by_column.starts[column + 1])
            ):
                other = np.uint64(by_column.members[j])
                before = counts[other]
                touched[count] = other
                count += np.uint64(before == 0)
                counts[other] = before + 1
        others, squares, least = out_lines[place], out_cosines[place], 0.0
        own_hubs = _shared_hubs(hubs, line, line)
        for i in range(count):
            other = touched[i]
            shared, size = np.float64(counts[other]), _size(by_line, other)
            if (shared + own_hubs) ** 2 >= least * size:
                shared += _shared_hubs(hubs, line, other)
                # One division of whole numbers, so that equal cosines tie exactly.
                held = _offer(squares, others, held, shared**2 / size, other)
                least = squares[held - 1] * (1 - 1e-15) if held == len(others) else 0.0
        total, held = _offer_from_hubs(
            line, by_line, hubs, counts, touched, np.int64(count), squares, others, held
        )
        counts[line] = 0
        for i in range(total):
            counts[np.uint64(touched[i])] = 0
        for i in range(len(others)):
            squares[i] = np.sqrt(squares[i] / _size(by_line, line)) if i < held else 0.0


@kernel
def top_products(
    lines: np.ndarray,
    left: Csr,
    right: Csr,
    seen: Csr,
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
    by_target: Csr,
    by_rater: Csr,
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
    by_target: Csr,
    by_rater: Csr,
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
