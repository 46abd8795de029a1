"""Vectors from a pretrained encoder, kept on disk so that a stopped run resumes."""

import hashlib
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from nearkin.extras import needing
from nearkin.readers.images import open_image
from nearkin.utils.errors import InputError, quoted

_BATCH = 16
_MOST_TOKENS = 256


class Encoder:
    """A Hugging Face model for images or for text, by name or in a folder."""

    def __init__(self, name: str, reads_images: bool) -> None:
        with needing("embed", "--embedding"):
            import torch
            import transformers
        self._torch, self._reads_images = torch, reads_images
        transformers.logging.disable_progress_bar()
        # Only safetensors, and none of the model's own code: a name is no reason to run a program.
        source = {"pretrained_model_name_or_path": name, "trust_remote_code": False}
        try:
            model = transformers.AutoModel.from_pretrained(**source, use_safetensors=True)
            model = getattr(model, "vision_model" if reads_images else "text_model", model)
            if (model.main_input_name == "pixel_values") != reads_images:
                raise ValueError(f"it is no model for {'images' if reads_images else 'text'}")
            reader = transformers.AutoImageProcessor if reads_images else transformers.AutoTokenizer
            self._prepare = reader.from_pretrained(**source)
        except (OSError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"Cannot use the model {quoted(name, 200)}: {cause}") from error
        weights = hashlib.sha256()
        for tensor in model.float().state_dict().values():
            weights.update(tensor.numpy().tobytes())
        self.fingerprint = weights.hexdigest()[:32]
        self._model = model.eval().to("cuda" if torch.cuda.is_available() else "cpu")

    def encode(self, items: Sequence[Any], advance: Callable[[int], None]) -> np.ndarray:
        """Return a float32 row for each image file or text."""
        keys = [_key(item) for item in items]
        folder = user_cache_path("nearkin") / "embeddings"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = folder / f"{self.fingerprint}.sqlite"
        try:
            with closing(sqlite3.connect(path, timeout=60)) as store:
                vectors = self._through(store, dict(zip(keys, items, strict=True)), advance)
        except sqlite3.Error as error:
            raise InputError(f"The cache {path} cannot be used ({error}). Delete it.") from error
        advance(len(keys) - len(vectors))
        return np.stack([np.frombuffer(vectors[key], "<f4") for key in keys])

    def _through(
        self, store: sqlite3.Connection, items: dict[bytes, Any], advance: Callable[[int], None]
    ) -> dict[bytes, bytes]:
        store.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
        vectors: dict[bytes, bytes] = {}
        for key in items:
            vectors.update(store.execute("SELECT * FROM vectors WHERE key = ?", [key]))
        advance(len(vectors))
        # Texts of like length need little padding.
        todo = sorted(
            (key for key in items if key not in vectors), key=lambda k: len(str(items[k]))
        )
        for start in range(0, len(todo), _BATCH):
            batch = todo[start : start + _BATCH]
            rows = self._run([items[key] for key in batch]).astype("<f4")
            new = {key: row.tobytes() for key, row in zip(batch, rows, strict=True)}
            with store:
                store.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", new.items())
            vectors.update(new)
            advance(len(new))
        return vectors

    def _run(self, items: list[Any]) -> np.ndarray:
        if self._reads_images:
            inputs = self._prepare([open_image(path) for path in items], return_tensors="pt")
        else:
            most = min(_MOST_TOKENS, self._prepare.model_max_length)
            inputs = self._prepare(
                items, padding=True, truncation=True, max_length=most, return_tensors="pt"
            )
        with self._torch.inference_mode():
            states = self._model(**inputs.to(self._model.device)).last_hidden_state
            if not self._reads_images:
                mask = inputs["attention_mask"][:, :, None]
                pooled = (states * mask).sum(1) / mask.sum(1).clamp(min=1)
            elif states.ndim == 4:  # a convolutional network's channels, by place
                pooled = states.mean((2, 3))
            else:  # a transformer's class token, and its patches
                pooled = self._torch.cat([states[:, 0], states[:, 1:].mean(1)], 1)
            return pooled.cpu().numpy()


def _key(item: Path | str) -> bytes:
    """The content is the key, so a file may move, and one that changes is encoded again."""
    content = item.read_bytes() if isinstance(item, Path) else item.encode(errors="replace")
    return hashlib.sha256(content).digest()
