import pickle
import sys

import numpy as np
import pytest
import reference
import torch
from examples import ROOT, run_examples
from scipy import sparse

import nearkin
from nearkin import Index
from nearkin.utils.containers.devices import GpuMatrix

pytestmark = pytest.mark.slow

HOME = "cuda:0" if torch.cuda.is_available() else "cpu"
X = np.random.default_rng(0).normal(size=(60, 8)).astype(np.float32)
Y = np.arange(60) % 3
Q = X[:4] + np.float32(0.5)


def tensor(values):
    return torch.tensor(values, device=HOME)


def from_tensor(answer):
    assert str(answer.device) == HOME
    return answer.cpu().numpy()


@pytest.mark.parametrize("metric", ["euclidean", "mahalanobis", "canberra", "hamming"])
@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_tensors_in_and_out(metric, device):
    rows = tensor(X).requires_grad_()
    index = Index(rows, metric, device=device)
    rows.detach().zero_()
    expected = Index(X, metric)
    reference.assert_same([*map(from_tensor, index.search(tensor(Q), 3))], expected.search(Q, 3))
    reference.assert_same(index.search(Q, 3), expected.search(Q, 3))


def test_rows_stay_on_the_gpu(monkeypatch):
    monkeypatch.delattr(GpuMatrix, "__array__")
    monkeypatch.delattr(GpuMatrix, "__getitem__")
    index = Index(tensor(X[:9]), device="cuda")
    reference.assert_same([*map(from_tensor, index.search(None, 2))], Index(X[:9]).search(None, 2))
    model = nearkin.NearestNeighbors(device="cuda").fit(tensor(X))
    assert from_tensor(model.kneighbors(tensor(X[:2]), 1, False)).tolist() == [[0], [1]]


@pytest.mark.parametrize(
    ("rows", "options", "k", "reason"),
    [
        (X, {"metric": "chebyshev"}, 3, "the metric chebyshev"),
        (sparse.csr_array(X), {}, 3, "sparse rows"),
        (X.repeat(20, axis=0), {}, 1100, "k above 1,024"),
        (X, {"algorithm": "ivf", "recall": 0.9}, 3, "algorithm='ivf'"),
    ],
)
def test_other_cases_run_on_the_cpu_and_say_so(rows, options, k, reason):
    index = Index(rows, device="cuda", **options)
    reference.assert_same(index.search(Q, k), Index(rows, **options).search(Q, k))
    assert index.plan.endswith(f"on the CPU, since the GPU engine does not take {reason}")


def test_a_radius_gives_a_list_of_tensors():
    index = Index(X, device="cuda")
    found = [[*map(from_tensor, part)] for part in index.within(tensor(Q), 3)]
    reference.assert_same(found, Index(X).within(Q, 3))
    assert index.plan.endswith("a radius")


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (nearkin.KNeighborsClassifier(weights="gaussian", include_ties=True), "predict_proba"),
        (nearkin.KNeighborsClassifier(), "predict"),
        (nearkin.KNeighborsRegressor(aggregate="linear"), "predict"),
        (nearkin.KNeighborsClassifierCV([1, 3]), "predict"),
        (nearkin.LocalOutlierFactor(3, novelty=True), "decision_function"),
        (nearkin.KNNOutlierDetector(3), "predict"),
    ],
)
def test_estimators(model, method):
    expected = getattr(model.fit(X, Y), method)(Q)
    model.set_params(device="cuda").fit(tensor(X), tensor(Y))
    assert "CPU" not in getattr(model, "best_estimator_", model).plan_
    np.testing.assert_array_equal(from_tensor(getattr(model, method)(tensor(Q))), expected)
    if hasattr(model, "score"):
        assert model.score(tensor(Q), tensor(Y[:4])) == model.score(Q, Y[:4])


def test_a_sampler():
    y = np.arange(60) < 10
    rows = [nearkin.SMOTE(random_state=0, device=d).fit_resample(X, y)[0] for d in ("cpu", "cuda")]
    np.testing.assert_array_equal(*rows)


def test_a_saved_model_opens_on_any_device(tmp_path):
    model = nearkin.KNeighborsClassifier(device="cuda").fit(tensor(X), Y)
    nearkin.save(model, tmp_path / "model")
    copies = [nearkin.load(tmp_path / "model", device=device) for device in ("cpu", "cuda")]
    for other in (*copies, pickle.loads(pickle.dumps(model))):
        reference.assert_same(other.kneighbors(Q), model.kneighbors(Q))
        assert ("CPU" in other.plan_) == (other.device == "cpu") == (other is copies[0])


def test_bad_cells_are_named():
    bad = X.copy()
    bad[7, 2] = np.nan
    for rows in (bad, tensor(bad)):
        with pytest.raises(ValueError, match="X contains NaN in row 7, column 2"):
            Index(rows, device="cuda")
        with pytest.raises(ValueError, match="Q contains NaN in row 7, column 2"):
            Index(X, device="cuda").search(rows)
    with pytest.raises(ValueError, match="two dimensions"):
        Index(tensor(X[0]), device="cuda")
    assert Index(X, device="cuda").search(tensor(X[:0]))[1].shape == (0, 10)


def test_what_is_missing_is_named(monkeypatch):
    with pytest.raises(ValueError, match="device must be"):
        Index(X, device="gpu")
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    old_card = {
        "is_available": True,
        "device_count": 1,
        "get_device_capability": (7, 5),
        "get_device_name": "Tesla T4",
    }
    for name, answer in old_card.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    with pytest.raises(ValueError, match=r"Tesla T4 has compute capability 7\.5"):
        Index(X, device="cuda:0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(ValueError, match="needs an NVIDIA GPU"):
        Index(X, device="cuda")
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.raises(ImportError, match=r"needs triton.*pip install.*\[gpu\]"):
        Index(X, device="cuda")


def test_the_manuals_example():
    assert run_examples(ROOT / "docs" / "gpu.md") == 1
