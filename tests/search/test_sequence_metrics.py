import numpy as np
import pandas as pd
import polars as pl
import pytest
import reference
from engines import each_engine
from hypothesis import given
from hypothesis import strategies as st

import nearkin
from nearkin import Index
from nearkin.search.engines.sequences.windows import nearest_by_window
from nearkin.utils.containers.sequences import as_series

RNG = np.random.default_rng(0)
SERIES = [RNG.normal(size=n).cumsum() for n in RNG.integers(5, 12, 30)]
WORDS = ["".join(RNG.choice([*"abcé中😀"], n)) for n in RNG.integers(0, 9, 30)]
BOTH = pytest.mark.parametrize(
    ("metric", "rows", "distance"),
    [("dtw", SERIES, reference.dtw), ("levenshtein", WORDS, reference.levenshtein)],
)


@st.composite
def series(draw):
    """Rows and queries with ties, offsets, wild rows and tiny values."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    count, channels = draw(st.sampled_from([1, 9, 70])) + 3, draw(st.sampled_from([1, 1, 3]))
    low, high = draw(st.sampled_from([(1, 1), (1, 6), (13, 13), (20, 20), (9, 23)]))
    rows = [
        rng.normal(size=(channels, n)).cumsum(axis=1) for n in rng.integers(low, high + 1, count)
    ]
    if draw(st.booleans()):
        rows = [row.round() for row in rows]
    scale, offset = draw(st.sampled_from([(1, 0), (1, 1.7e9), (1e-200, 0), (1e100, 0), (1e-6, 1)]))
    rows = [row * scale + offset for row in rows]
    for wild in rng.integers(count, size=draw(st.integers(0, 2))):
        rows[wild][0, -1] = -1e140
    return rows[:-3], rows[-4:]


@st.composite
def strings(draw):
    """Variants of a few strings, with lengths around the ends of a word and of a byte's counts."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    letters = draw(st.sampled_from(["a", "ab", "abc \0é\ud800😀", [*map(chr, range(40, 9000, 7))]]))
    lengths = draw(st.sampled_from([[0, 1, 2], [5, 9], [3, 30], [63, 64, 65], [2, 129, 300, 700]]))
    stems, rows = [rng.integers(len(letters), size=n) for n in lengths * 2], []
    for _ in range(draw(st.sampled_from([1, 12, 30 if lengths[-1] > 60 else 150])) + 3):
        stem = stems[rng.integers(len(stems))]
        stem = stem.repeat(rng.choice(3, len(stem), p=[0.05, 0.9, 0.05]))
        rows.append("".join(letters[i] for i in stem))
    return rows[:-3], rows[-4:]


def check_engines(index, Q, matrix, k):
    k, radius = min(k, len(index)), np.sort(matrix.ravel())[matrix.size // 5]
    allowed = np.arange(len(index)) % 3 != 1
    for engine in each_engine(index):
        reference.assert_same(index.search(Q, k), reference.nearest(matrix, k), engine)
        reference.assert_same(index.within(Q, radius), reference.within(matrix, radius), engine)
        some = reference.nearest(matrix, min(k, allowed.sum()), ~allowed)
        reference.assert_same(index.search(Q, k, allowed), some, engine)


@given(series(), st.sampled_from([None, 0, 1, 3, 0.1, 0.29, 99]), st.integers(1, 20))
def test_time_warping_matches_the_reference(drawn, window, k):
    (X, Q), params = drawn, {"window": window}
    matrix = reference.pairwise(reference.dtw, X, Q, window=window)
    check_engines(Index(X, "dtw", metric_params=params), Q, matrix, k)


@given(strings(), st.integers(1, 20))
def test_edit_distance_matches_the_reference(drawn, k):
    X, Q = drawn
    check_engines(Index(X, "levenshtein"), Q, reference.pairwise(reference.levenshtein, X, Q), k)


@pytest.mark.parametrize("k", [1, 12])
def test_blocks_of_strings_match_measuring_every_pair(k):
    rng = np.random.default_rng(k)
    X = ["".join(rng.choice([*"abcdefg中"], n)) for n in rng.integers(0, 90, 3000)]
    index = Index(X[40:], "levenshtein")
    direct, *others = [
        (index.search(X[:40], k), index.within(X[:40], 20)) for _ in each_engine(index)
    ]
    for answers in others:
        for pair in zip(answers, direct, strict=True):
            reference.assert_same(*pair)


@pytest.mark.parametrize("shortest", [40, 25])
def test_one_pass_finds_the_nearest_under_every_window(shortest):
    rng, windows, groups = np.random.default_rng(0), np.arange(41), np.arange(50) // 2
    X = [rng.normal(size=n).cumsum().round() for n in rng.integers(shortest, 41, 50)]
    found = nearest_by_window(as_series(X, "X"), windows, np.arange(50), groups, 2)
    for window in windows:
        index = Index(X, "dtw", metric_params={"window": window})
        assert found[window].tolist() == index.search_stored(range(50), 1, groups)[1][:, 0].tolist()


def test_known_distances():
    assert Index(["kitten", "", "😀"], "levenshtein").search(["sitting"])[0].tolist() == [[3, 7, 7]]
    for window, distance in [(None, 0), (2, 0), (0.5, 0), (1, 18**0.5), (0, 18**0.5)]:
        index = Index([[0, 3, 0, 0, 0, 0]], "dtw", metric_params={"window": window})
        assert index.search([[0, 0, 0, 3, 0, 0]])[0] == distance


@BOTH
def test_identical_rows_skip_themselves(metric, rows, distance):
    picks = np.random.default_rng(1).integers(6, size=200)
    matrix = reference.pairwise(distance, rows[:6], rows[:6])[picks][:, picks]
    index = Index([rows[i] for i in picks], metric)
    for engine in each_engine(index):
        expected = reference.nearest(matrix, 50, np.eye(200, dtype=bool))
        reference.assert_same(index.search(None, 50), expected, engine)


@BOTH
def test_an_index_changes_and_is_saved(metric, rows, distance, tmp_path):
    index, keys = Index([], metric), [f"row {i}" for i in range(30)]
    index.add(rows[:20], keys[:20])
    index.add(rows[20:], keys[20:])
    index.remove(keys[:3])
    index.update(keys[3:4], rows[:1])
    nearkin.save(index, tmp_path / "index")
    matrix = reference.pairwise(distance, [rows[0], *rows[4:]], rows[:8])
    distances, places = reference.nearest(matrix, 5)
    for each in (
        index,
        nearkin.load(tmp_path / "index"),
        nearkin.load(tmp_path / "index", mmap=True),
    ):
        found = each.search(rows[:8], 5)
        np.testing.assert_array_equal(found[0], distances)
        assert found[1].tolist() == np.array(keys[3:])[places].tolist()
        assert not each.search(each.rows(keys[5:9]), 1)[0].any()


def test_every_form_of_series_gives_one_answer():
    padded = np.array([np.append(row, [np.nan] * (11 - len(row))) for row in SERIES])
    lists, frame = [row.tolist() for row in SERIES], pd.DataFrame(padded).add_prefix("t")
    expected = Index(SERIES, "dtw").search(SERIES, 3)
    forms = [padded, padded[:, None], lists, frame, pl.from_pandas(frame), pl.Series(lists)]
    for form in [*forms, pd.DataFrame({"series": SERIES}), np.ma.masked_invalid(padded)]:
        reference.assert_same(Index(form, "dtw").search(SERIES, 3), expected)
    reference.assert_same(Index(frame, "dtw").search(frame.iloc[:, ::-1], 3), expected)


def test_every_form_of_strings_gives_one_answer():
    words = ["[1, 2]", "[3, 4]", "[1, 25]"]
    forms = [np.array(words), pd.Series(words), pl.DataFrame({"a": words}), [[w] for w in words]]
    for form in [*forms, [word.encode() for word in words], pd.Series(words, dtype="category")]:
        assert Index(form, "levenshtein").search(form, 3)[0][0].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("X", "metric", "message"),
    [
        ([[1, np.nan, 2]], "dtw", "NaN in row 0, step 1"),
        ([[1, 2], [np.nan, np.nan]], "dtw", "row 1 of X is an empty series"),
        ([[1], [2, np.inf]], "dtw", "infinity in row 1"),
        ([1, 2, 3], "dtw", "Put a single series in a list"),
        ([np.ones((2, 3)), np.ones((3, 3))], "dtw", "2 channels, some 3"),
        (np.ones((2, 9, 1)), "dtw", "9 channels of one step"),
        (["abc"], "dtw", "must hold real numbers"),
        (np.ones((1, 50_001)), "dtw", "50,001 steps, and the limit is 50,000"),
        (["a", "b" * 50_001], "levenshtein", "row 1 of X has 50,001 characters"),
        (["a", None], "levenshtein", "row 1 of X is None"),
        ("abc", "levenshtein", "a list or one column of strings"),
        (np.ones((3, 2)), "levenshtein", "a list or one column of strings"),
    ],
)
def test_bad_rows_are_refused(X, metric, message):
    with pytest.raises(ValueError, match=message):
        Index(X, metric)


@pytest.mark.parametrize("window", [-1, 1.5, "10%", True, np.nan])
def test_bad_windows_are_refused(window):
    with pytest.raises(ValueError, match="window must be"):
        Index(SERIES, "dtw", metric_params={"window": window})
