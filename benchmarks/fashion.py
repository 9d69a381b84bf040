"""Fashion-MNIST (Zalando, MIT licence), from Debian's package ``dataset-fashion-mnist``."""

import gzip
from pathlib import Path
from typing import Literal

import numpy as np

FOLDER = Path("/usr/share/datasets/fashion-mnist")


def load(part: Literal["train", "t10k"] = "train") -> tuple[np.ndarray, np.ndarray]:
    """Pixels / 255 in float32, and the labels."""

    def read(name: str, header: int) -> np.ndarray:
        content = gzip.decompress((FOLDER / f"{part}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header)

    pixels = read("images-idx3", 16).reshape(-1, 784)
    return pixels / np.float32(255), read("labels-idx1", 8).astype(np.int64)
