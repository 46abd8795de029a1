"""Time warping and edit distance, beside the libraries that do them."""

from functools import partial

import numpy as np

import nearkin
from benchmarks import data
from benchmarks.timing import best_seconds, race
from nearkin.readers.sources import read_table
from nearkin.rules.warping import best_window
from nearkin.utils.containers.sequences import as_given, as_series
from nearkin.utils.threads import thread_count

# The archive's learned windows, and its errors with no warping, with those, and with no window.
PUBLISHED = {
    "ArrowHead": (0, 0.2, 0.2, 0.2971),
    "GunPoint": (0, 0.0867, 0.0867, 0.0933),
    "ItalyPowerDemand": (0, 0.0447, 0.0447, 0.0496),
    "OSULeaf": (0.07, 0.4793, 0.3884, 0.4091),
    "ACSF1": (0.04, 0.46, 0.38, 0.36),
}
OTHERS = ("BasicMotions", "JapaneseVowels", "PickupGestureWiimoteZ")


def archive(name, part):
    table = read_table(data.path_of("series", f"{name}_{part}.ts"))
    return as_given(table.matrices["series"]), table.cells("label").to_numpy()


def errors():
    for name, (window, *published) in PUBLISHED.items():
        train, test = archive(name, "TRAIN"), archive(name, "TEST")
        models = [nearkin.KNeighborsClassifier(1)] + [
            nearkin.KNeighborsClassifier(1, metric="dtw", metric_params={"window": each})
            for each in (window, None)
        ]
        ours = [round(1 - model.fit(*train).score(*test), 4) for model in models]
        yield f"1-NN errors, {name}", f"{ours}; {'as' if ours == published else 'NOT AS'} published"


def warping_peers(rows, queries, steps):
    from aeon.distances import dtw_pairwise_distance
    from dtaidistance import dtw
    from tslearn.metrics import cdist_dtw

    both, length = np.vstack([queries, rows]), rows.shape[1]
    block = (0, len(queries)), (len(queries), len(both))
    in_c = partial(dtw.distance_matrix_fast, both, block, True, window=steps and steps + 1)
    share = steps and (steps + 0.5) / length
    return {
        "dtaidistance": in_c,
        "dtaidistance, pruning": partial(in_c, use_pruning=True),
        "aeon": partial(dtw_pairwise_distance, queries, rows, share, n_jobs=-1),
        "tslearn": partial(cdist_dtw, queries, rows, sakoe_chiba_radius=steps, n_jobs=-1),
    }


def _walks(rows, queries, steps):
    walks = np.random.default_rng(0).normal(size=(rows + queries, steps)).cumsum(axis=1)
    walks = (walks - walks.mean(axis=1, keepdims=True)) / walks.std(axis=1, keepdims=True)
    return walks[:rows], walks[rows:]


def warping():
    sets = {name: (archive(name, "TRAIN")[0], archive(name, "TEST")[0]) for name in PUBLISHED}
    for name, (rows, queries) in (sets | {"5,000 walks": _walks(5000, 40, 200)}).items():
        for window in (rows.shape[1] // 10, None):
            peers = warping_peers(rows, queries, window)
            for warm in warping_peers(rows[:2], queries[:2], window).values():
                warm()
            theirs = np.sort(np.reshape(peers["dtaidistance"](), (len(queries), -1)))
            peer = race(peers)
            results = []
            for k in (1, 10):

                def ours(rows=rows, queries=queries, k=k, window=window):
                    index = nearkin.Index(rows, "dtw", metric_params={"window": window})
                    return index.search(queries, k)[0]

                assert np.allclose(ours(), theirs[:, :k], 1e-12)
                results.append(best_seconds(ours, 5))
            yield (
                f"{name}, {rows.shape[1]:,} steps, window {window}",
                f"{peer[0]} {peer[1]:.3g} s; "
                + "; ".join(f"{ours:.3g} s, {peer[1] / ours:.0f}x" for ours in results),
            )


def all_windows():
    rows, labels = archive("OSULeaf", "TRAIN")
    choose = partial(best_window, as_series(rows, "X"), labels, True, None, thread_count(None))
    window, one = choose(), best_seconds(lambda: nearkin.Index(rows, "dtw").search(None, 1), 5)
    yield (
        "OSULeaf, each training row against the others",
        f"{window} steps in {(seconds := best_seconds(choose, 5)):.3g} s; one search with no window"
        f" {one:.3g} s; {seconds / one:.1f} times",
    )


def studies():
    found = {}
    for name in (*PUBLISHED, *OTHERS):
        train, test = (data.path_of("series", f"{name}_{part}.ts") for part in ("TRAIN", "TEST"))
        results = []
        seconds = best_seconds(
            lambda a=train, b=test, c=results: c.append(nearkin.study(a, test=b)), 1
        )
        found[name] = 1 - results[0].results.test["accuracy"]
        description = results[0].results.best.description
        yield f"Study of {name}", f"error {found[name]:.3f} in {seconds:.0f} s: {description}"
    ours, theirs = np.mean([(found[name], PUBLISHED[name][2]) for name in PUBLISHED], axis=0)
    yield "Mean error of the five", f"{ours:.3f}; the learned window {theirs:.3f}"


def _texts():
    """Rows, and queries that are none of them."""
    import polars as pl

    def titles(side):
        files = sorted(data.path_of("names", "joins").glob(f"*/{side}.csv"))
        return [title for file in files for title in pl.read_csv(file)["title"]]

    rng = np.random.default_rng(0)
    cities = rng.permutation(data.path_of("names", "cities.txt").read_text().splitlines()).tolist()
    yield "cities", cities[2000:], cities[:2000]
    left, right = titles("left"), rng.permutation(titles("right")).tolist()
    yield "titles", left, right[:1000]
    yield (
        "titles of 40 characters or more",
        *([t for t in s if len(t) >= 40] for s in (left, right)),
    )
    lines = data.path_of("text", "SMSSpamCollection").read_text().splitlines()
    messages = [line.partition("\t")[2] for line in lines]
    yield "text messages", messages[500:], messages[:500]


def edits():
    from rapidfuzz.distance.Levenshtein import distance
    from rapidfuzz.process import Matcher, cdist

    for name, rows, queries in _texts():
        for k in (1, 10):

            def ours(rows=rows, queries=queries, k=k):
                return nearkin.Index(rows, "levenshtein").search(queries, k)

            def matcher(rows=rows, queries=queries, k=k):
                return Matcher(rows, distance).topk(queries, k=k, workers=-1)

            # This one is not even charged for picking the nearest.
            matrix = partial(cdist, queries, rows, scorer=distance, dtype=np.uint8, workers=-1)
            assert all(map(np.array_equal, ours()[::-1], matcher(), strict=True))
            (peer, theirs), seconds = race({"topk": matcher, "cdist": matrix}), best_seconds(ours)
            yield (
                f"{len(queries):,} among {len(rows):,} {name}, k = {k}",
                f"{seconds:.3g} s; {peer} {theirs:.3g} s; {theirs / seconds:.1f}x",
            )


STUDIES = {
    "series: errors": errors,
    "series: warping": warping,
    "series: all windows": all_windows,
    "series: studies": studies,
    "strings": edits,
}
