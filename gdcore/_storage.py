"""The file format: a NumPy ``.npz`` archive of one JSON document and the arrays that it names.

Only dataclasses marked `storable` are rebuilt on reading, so a file can never run code. Their
names and fields are part of the format: to change one, raise `VERSION` and migrate in `read`.
"""

import dataclasses
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np

from gdcore._types import Array

FORMAT = "gdcore"
VERSION = 1

FilePath: TypeAlias = str | os.PathLike[str]
T = TypeVar("T", bound=type)

_TYPES: dict[str, type] = {}


def storable(cls: T) -> T:
    _TYPES[cls.__name__] = cls
    return cls


@storable
@dataclasses.dataclass(frozen=True)
class LostCallable:
    """Stands in for a function of the user's, which a file cannot hold."""

    def __call__(self, step: int) -> float:
        raise ValueError(
            "the saved run had a schedule of your own, which a file cannot hold; "
            "pass the rule again, as optimizer="
        )


def write(path: FilePath, content: object) -> None:
    """Replace the file whole, or leave it as it was."""
    arrays: dict[str, Any] = {}
    document = {"format": FORMAT, "version": VERSION, "content": encode(content, arrays)}
    arrays["document"] = np.frombuffer(json.dumps(document).encode(), np.uint8)
    target = Path(path).resolve()
    draft = target.with_name(f".{os.urandom(8).hex()}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def check_writable(name: str, path: FilePath) -> None:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"{name} must be a path, not {path!r}")
    target = Path(path).resolve()
    if target.is_dir():
        raise ValueError(f"{name} must name a file, but {target} is a folder")
    if not (target.parent.is_dir() and os.access(target.parent, os.W_OK)):
        raise ValueError(f"{name}: {target.parent} is not a folder that can be written to")


def read(path: FilePath) -> Any:
    from zipfile import BadZipFile

    with Path(path).open("rb") as file:
        try:
            archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
            document = json.loads(archive["document"].tobytes())
            version = document["version"]
            if document["format"] != FORMAT:
                raise KeyError(FORMAT)
            if version <= VERSION:
                return _decode(document["content"], archive.__getitem__)
        except (BadZipFile, *_DAMAGE) as error:
            raise ValueError(f"{path} is not a gdcore file, or is truncated or damaged") from error
    raise ValueError(
        f"{path} has format version {version}, newer than this gdcore's {VERSION}; upgrade gdcore"
    )


_DAMAGE = (
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


def encode(value: Any, arrays: dict[str, Any]) -> Any:
    """The value as JSON holds it. Its arrays go into `arrays`."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, np.ndarray):
        name = f"array{len(arrays)}"
        arrays[name] = value
        return {"array": name}
    if isinstance(value, list):
        return [encode(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": encode(list(value), arrays)}
    if isinstance(value, dict):
        return {"dict": {key: encode(item, arrays) for key, item in value.items()}}
    if _TYPES.get(type(value).__name__) is type(value):
        names = [field.name for field in dataclasses.fields(_TYPES[type(value).__name__])]
        fields = {name: encode(getattr(value, name), arrays) for name in names}
        return {"type": type(value).__name__, "fields": fields}
    if callable(value):
        return encode(LostCallable(), arrays)
    raise TypeError(f"a {type(value).__name__} cannot be saved")


def _decode(value: Any, array: Callable[[str], Array]) -> Any:
    match value:
        case list():
            return [_decode(item, array) for item in value]
        case {"array": name}:
            return array(name)
        case {"tuple": items}:
            return tuple(_decode(items, array))
        case {"dict": items}:
            return {key: _decode(item, array) for key, item in items.items()}
        case {"type": name, "fields": fields}:
            return _TYPES[name](**_decode({"dict": fields}, array))
    return value
