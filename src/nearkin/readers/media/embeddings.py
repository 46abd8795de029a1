"""Vectors from a pretrained encoder, kept on disk so that a stopped run resumes."""

import hashlib
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np

from nearkin.readers.media.images import WHITE, open_image
from nearkin.utils.caches import cache_folders, sealed, unsealed
from nearkin.utils.errors import InputError, listed, needing, quoted
from nearkin.utils.locks import cached_property

_FILES = ["*.safetensors", "*.json", "*.txt", "*.model"]
_BATCH = 16
_MOST_TOKENS = 256
_LONGEST_WAIT = (2**31 - 1) // 1000  # seconds


def _local_folder(name: str) -> Path:
    """Fetch a model's data, and none of its code or pickles: a name is no reason to run a program.

    Given only a folder, transformers has no repository to send to its conversion service.
    """
    if Path(name).is_dir():
        return Path(name)
    import huggingface_hub

    huggingface_hub.utils.disable_progress_bars()
    # A timeout that is meant as "never" overflows the system's wait in the hub's HTTP client.
    settings = huggingface_hub.constants
    settings.HF_HUB_ETAG_TIMEOUT = min(settings.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT)
    others = ["onnx/*", "openvino/*"]
    return Path(
        huggingface_hub.snapshot_download(name, allow_patterns=_FILES, ignore_patterns=others)
    )


class PretrainedEncoder:
    """A Hugging Face model for images or for text, by name or in a folder."""

    def __init__(
        self, name: str, reads_images: bool, device: str = "cpu", pooling: str | None = None
    ) -> None:
        """`pooling` is "mean" for the models of format 1, and None for the encoder's own way."""
        with needing("embed", "--embedding"):
            import torch
            import transformers
        self._torch, self._reads_images, self._pooling = torch, reads_images, pooling
        transformers.logging.disable_progress_bar()
        transformers.logging.set_verbosity_error()
        try:
            self._folder = _local_folder(name)
            if not any(self._folder.glob("*.safetensors")):
                raise ValueError("it has no weights in the safetensors format")
            source = {"trust_remote_code": False, "local_files_only": True}
            model, loading = transformers.AutoModel.from_pretrained(
                self._folder, **source, use_safetensors=True, output_loading_info=True
            )
            # What a file lacks is made up at random. No vector passes through a pooler.
            if lacking := sorted(key for key in loading["missing_keys"] if "pooler" not in key):
                raise ValueError(f"it lacks the weights {listed(lacking, 2)}")
            self._projects = not pooling and hasattr(model, "get_text_features")  # CLIP, SigLIP
            tower = getattr(model, "vision_model" if reads_images else "text_model", model)
            model = model if self._projects else tower
            if not self._projects and (model.main_input_name == "pixel_values") != reads_images:
                raise ValueError(f"it is no model for {'images' if reads_images else 'text'}")
            reader = transformers.AutoImageProcessor if reads_images else transformers.AutoTokenizer
            self._prepare = reader.from_pretrained(self._folder, **source)
            self._sentences = None
            if not (reads_images or pooling or self._projects):
                with needing("embed", "--embedding"):
                    from sentence_transformers import SentenceTransformer
                self._sentences = SentenceTransformer(str(self._folder), device=device, **source)
        except (OSError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"Cannot use the model {quoted(name, 200)}: {cause}") from error
        self._model, self._is_whole = model.float().eval().to(device), not loading["missing_keys"]

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the weights, the settings and the preprocessing."""
        digest = hashlib.sha256()
        for path in sorted(p for pattern in _FILES for p in self._folder.rglob(pattern)):
            with path.open("rb") as file:
                digest.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    def matches(self, fingerprint: str | None) -> bool:
        """Format 1 has a shorter digest, of the loaded weights, which a random pooler spoils."""
        if len(fingerprint or "") != 32:
            return fingerprint == self.fingerprint
        weights = hashlib.sha256()
        for tensor in self._model.state_dict().values():
            weights.update(tensor.cpu().numpy().tobytes())
        return not self._is_whole or fingerprint == weights.hexdigest()[:32]

    def encode(
        self, items: Sequence[Any], advance: Callable[[int], None], white: int = WHITE
    ) -> np.ndarray:
        """Return a float32 row for each image file or text."""
        keys, self._white = [_key(item) + white.to_bytes(2) for item in items], white
        with closing(self._open_store()) as store:
            vectors = self._through(store, dict(zip(keys, items, strict=True)), advance)
        advance(len(keys) - len(vectors))
        return np.stack([np.frombuffer(vectors[key], "<f4") for key in keys])

    def _open_store(self) -> sqlite3.Connection:
        """Return the first cache that can be written."""
        name = f"{self.fingerprint}-{self._reads_images:d}-{self._pooling}.sqlite"
        for path in (*(folder / name for folder in cache_folders("embeddings")), ":memory:"):
            with suppress(sqlite3.Error), (store := sqlite3.connect(str(path), timeout=60)):
                store.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector)")
                store.execute("PRAGMA user_version = 1")
                break
        return store

    def _through(
        self, store: sqlite3.Connection, items: dict[bytes, Any], advance: Callable[[int], None]
    ) -> dict[bytes, bytes]:
        vectors: dict[bytes, bytes] = {}
        with suppress(sqlite3.Error):  # What a damaged cache has lost is encoded again.
            for key in items:
                for (stored,) in store.execute("SELECT vector FROM vectors WHERE key = ?", [key]):
                    if isinstance(stored, bytes) and (vector := unsealed(key, stored)):
                        vectors[key] = vector
        advance(len(vectors))
        # Texts of like length need little padding.
        todo = sorted(
            (key for key in items if key not in vectors), key=lambda k: len(str(items[k]))
        )
        for start in range(0, len(todo), _BATCH):
            batch = todo[start : start + _BATCH]
            rows = self._run([items[key] for key in batch]).astype("<f4")
            new = {key: row.tobytes() for key, row in zip(batch, rows, strict=True)}
            with suppress(sqlite3.Error), store:
                entries = ((key, sealed(key, vector)) for key, vector in new.items())
                store.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", entries)
            vectors.update(new)
            advance(len(new))
        return vectors

    def _run(self, items: list[Any]) -> np.ndarray:
        if self._sentences is not None:  # It knows the pooling, prompt, length and normalising.
            return self._sentences.encode(items, show_progress_bar=False)
        if self._projects:
            return self._projected(items)
        if self._reads_images:
            inputs = self._prepare(
                [open_image(path, self._white) for path in items], return_tensors="pt"
            )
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
                registers = (
                    0 if self._pooling else getattr(self._model.config, "num_register_tokens", 0)
                )
                pooled = self._torch.cat([states[:, 0], states[:, 1 + registers :].mean(1)], 1)
            return pooled.cpu().numpy()

    def _projected(self, items: list[Any]) -> np.ndarray:
        """These models compare unit vectors. SigLIP reads its last token, so texts are padded in
        full."""
        if self._reads_images:
            images = [open_image(path, self._white) for path in items]
            inputs, run = self._prepare(images, return_tensors="pt"), self._model.get_image_features
        else:
            most = self._model.config.text_config.max_position_embeddings
            settings = {"padding": "max_length", "truncation": True, "max_length": most}
            inputs, run = (
                self._prepare(items, **settings, return_tensors="pt"),
                self._model.get_text_features,
            )
        with self._torch.inference_mode():
            found = run(**inputs.to(self._model.device))
            return (
                self._torch.nn.functional.normalize(getattr(found, "pooler_output", found))
                .cpu()
                .numpy()
            )


def _key(item: Path | str) -> bytes:
    """The content is the key, so a file may move, and one that changes is encoded again."""
    content = item.read_bytes() if isinstance(item, Path) else item.encode(errors="replace")
    return hashlib.sha256(content).digest()
