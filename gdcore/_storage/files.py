"""The file format: a NumPy ``.npz`` archive of one JSON document and the arrays that it names.

Only `storable` types are rebuilt on reading, so a file can never run code.
"""

import json
import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, TypeAlias

import numpy as np

from gdcore import _checks
from gdcore._storage import document, storable
from gdcore._storage.validation import validate
from gdcore._types import Array

FORMAT = "gdcore"

FilePath: TypeAlias = str | os.PathLike[str]


@storable("lost_function")
@dataclass(frozen=True)
class LostFunction:
    """Stands in for a function of the user's, which a file cannot hold."""

    def __call__(self, step: int) -> float:
        raise ValueError(
            "the saved run had a schedule of your own, which a file cannot hold; "
            "pass the rule again, as optimizer="
        )


def encode(value: object, arrays: dict[str, Array]) -> object:
    """The value as a file's document holds it. Its arrays go into `arrays`."""

    def leaf(item: object) -> object:
        if isinstance(item, np.ndarray):
            name = f"array{len(arrays)}"
            arrays[name] = item
            return {"array": name}
        if callable(item):
            return encode(LostFunction(), arrays)
        raise TypeError(f"a {type(item).__name__} cannot be saved")

    return document.encode(value, leaf)


def destination(name: str, path: FilePath) -> Path:
    """The file that a path means now, whatever the working folder is later."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"{name} must be a path, not {path!r}")
    given, target = Path(path), Path(path).resolve()
    if given.exists() and not given.is_file():
        kind = "a folder" if given.is_dir() else "a pipe, a socket or a device"
        raise ValueError(f"{name} must name a file, but {given.absolute()} is {kind}")
    if not (target.parent.is_dir() and os.access(target.parent, os.W_OK)):
        raise ValueError(f"{name}: {target.parent} is not a folder that can be written to")
    return target


def write(target: Path, content: object) -> None:
    validate(content)  # or the file could not be read again
    arrays: dict[str, Array] = {}
    whole = {"format": FORMAT, "version": document.VERSION, "content": encode(content, arrays)}
    arrays["document"] = np.frombuffer(json.dumps(whole).encode(), np.uint8)
    replace_whole(target, lambda file: np.savez(file, **arrays))  # type: ignore[arg-type]


def replace_whole(target: Path, fill: Callable[[BinaryIO], object]) -> None:
    """Replace the file with what `fill` writes, or leave it as it was."""
    # The target's own name may be too long to add to.
    prefix = f".{zlib.crc32(os.fsencode(target.name)):08x}-"
    for abandoned in target.parent.glob(f"{prefix}*.part"):  # by a process that was killed
        with suppress(OSError):
            abandoned.unlink()
    while not _replace(target, target.with_name(f"{prefix}{os.urandom(8).hex()}.part"), fill):
        pass


def _replace(target: Path, draft: Path, fill: Callable[[BinaryIO], object]) -> bool:
    """False if another save to the same file took the draft for abandoned, and removed it."""
    try:
        with draft.open("xb") as file:
            with suppress(FileNotFoundError):
                draft.chmod(target.stat().st_mode)
            fill(file)
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            draft.replace(target)
            return True
        return False
    finally:
        draft.unlink(missing_ok=True)


def read(path: FilePath) -> object:
    """The file's content, checked whole."""
    with Path(path).open("rb") as file:
        try:
            archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
            # NumPy reads only as far as an array's header says, and so may never reach a checksum.
            if archive.zip is None or archive.zip.testzip():
                raise ValueError("a checksum is wrong")
            whole = json.loads(archive["document"].tobytes())
            version = _checks.integer("version", whole["version"], 1)
            if whole["format"] != FORMAT:
                raise ValueError(f"its format is {whole['format']!r}")
            if version <= document.VERSION:
                content = document.decode(
                    version, whole["content"], lambda node: _numbers(archive[str(node["array"])])
                )
                validate(content)
        except MemoryError:
            raise
        except Exception as error:  # each decompressor and parser has errors of its own
            raise ValueError(f"{path} is not a gdcore file, or is truncated or damaged") from error
    document.refuse_newer(path, version)
    return content


def _numbers(array: Array) -> Array:
    if array.dtype.kind not in "biuf":
        raise ValueError(f"an array holds {array.dtype}, not numbers")
    return array.astype(array.dtype.newbyteorder("="), copy=False)
