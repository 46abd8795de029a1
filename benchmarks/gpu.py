"""The GPU engine against chunked PyTorch on the same card. It also runs as a module of its own."""

import time
from functools import partial

import numpy as np

from benchmarks.timing import checked_queries

SHAPES = {
    "Gaussian 1,000,000 × 128": (1_000_000, 128),
    "Gaussian 1,000,000 × 768": (1_000_000, 768),
    "Image-like 60,000 × 784": (60_000, 784),
}
QUERIES = 10_000
CHUNK_CELLS = (1 << 26, 1 << 28, 1 << 30, 1 << 32)  # A peer gets the best of these.


def _data(torch, name):
    """Return float32 rows and queries. The images are smooth patterns of whole numbers to 255."""
    (rows, width), generator = SHAPES[name], torch.Generator("cuda").manual_seed(0)
    normal = partial(torch.randn, generator=generator, device="cuda")
    values = normal(rows + QUERIES, width)
    if name.startswith("Image"):
        coarse = normal(len(values), 1, 6, 6) + normal(10, 1, 6, 6).repeat(
            len(values) // 10, 1, 1, 1
        )
        smooth = torch.nn.functional.interpolate(coarse, 28, mode="bicubic").flatten(1)
        values = (70 * smooth + 15 * values + 60).clamp(0, 255).round()
    return values[:rows].clone(), values[rows:].clone()


def _seconds(torch, call, runs=5):
    """Return the best time after one run to warm up, and the answer."""
    times = []
    while len(times) < 2 or (len(times) <= runs and sum(times[1:]) < 1):
        torch.cuda.synchronize()
        start = time.perf_counter()
        answer = call()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times[1:]), answer


def _peer(torch, method, cells, rows, queries, k, tf32=False):
    torch.backends.cuda.matmul.allow_tf32 = tf32
    X, Q = (torch.as_tensor(part, device="cuda") for part in (rows, queries))
    squares, found = torch.linalg.vector_norm(X, dim=1).square(), []
    for some in Q.split(max(1, cells // len(X))):
        if method == "cdist":
            found.append(torch.cdist(some, X).topk(k, largest=False))
        else:
            scores, ids = torch.addmm(squares, some, X.T, alpha=-2).topk(k, largest=False)
            found.append(((scores + some.square().sum(1, keepdim=True)).clamp(min=0).sqrt(), ids))
    torch.backends.cuda.matmul.allow_tf32 = False
    answer = [torch.cat(parts) for parts in zip(*found, strict=True)]
    return [part.cpu().numpy() for part in answer] if isinstance(rows, np.ndarray) else answer


def _ours(rows, queries, k):
    from nearkin import Index

    return Index(rows, device="cuda").search(queries, k)


def _best_settings(torch, tensors, k, tf32):
    settings = [(method, cells) for method in ("matmul", "cdist") for cells in CHUNK_CELLS]
    return min(
        settings,
        key=lambda each: _seconds(torch, partial(_peer, torch, *each, *tensors, k, tf32), 1)[0],
    )


def against_pytorch():
    try:
        import torch
    except ImportError:
        return
    if not torch.cuda.is_available():
        return
    from nearkin import Index

    for name in SHAPES:
        tensors = _data(torch, name)
        arrays, some = [part.cpu().numpy() for part in tensors], checked_queries(QUERIES)
        expected = Index(arrays[0], copy=False).search(arrays[1][some], 100)
        for k in (10, 100):
            best = [_best_settings(torch, tensors, k, tf32) for tf32 in (False, True)]
            for kind, inputs in (("tensors", tensors), ("NumPy", arrays)):
                ours, answer = _seconds(torch, partial(_ours, *inputs, k))
                (peer, _), (rough, guess) = (
                    _seconds(torch, partial(_peer, torch, *best[tf32], *inputs, k, tf32))
                    for tf32 in (False, True)
                )
                distances, ids, guess = (
                    torch.as_tensor(a).cpu().numpy() for a in (*answer, guess[1])
                )
                pairs = zip((distances, ids), expected, strict=True)
                is_right = all(np.array_equal(got[some], wanted[:, :k]) for got, wanted in pairs)
                recall = (ids[:, :, None] == guess[:, None]).any(2).mean()
                yield (
                    f"{torch.cuda.get_device_name()}: {name}, k = {k}, {kind}",
                    f"{1000 * ours:.1f} ms; {best[0][0]} {1000 * peer:.1f} ms ({peer / ours:.1f}x);"
                    f" TF32 {1000 * rough:.1f} ms ({rough / ours:.1f}x, recall {recall:.4f});"
                    f" {'right' if is_right else 'WRONG'}",
                )


STUDIES = {"GPU": against_pytorch}

if __name__ == "__main__":
    for row in against_pytorch():
        print(*row, sep=" | ", flush=True)
