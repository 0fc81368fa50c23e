"""The file that holds a model of any kind: a zip of one JSON manifest and plain arrays."""

import io
import json
import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import Any, TypeVar

import numpy as np

from STVMetastasisLib.errors import InputError
from STVMetastasisLib.files import PathLike, atomic_file
from STVMetastasisLib.version import __version__

FORMAT = "STVMetastasis model"
FORMAT_VERSION = 4
"""Versions 2 to 4 each added layers, which an earlier reader would silently leave out."""
MANIFEST = "manifest.json"
MAX_UNPACKED_BYTES = 2**30
MAX_MANIFEST_BYTES = 2**24
MAX_ARRAYS = 1000

# What zipfile, json and NumPy's header parser raise on damaged bytes, and what using a manifest
# of the wrong shape raises.
_SIGNS_OF_DAMAGE = (
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    TokenError,
    TypeError,
    ValueError,
    zipfile.BadZipFile,
    zlib.error,
)

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class ModelFile:
    """What a model file holds. Its getters refuse values of the wrong type, range or shape."""

    kind: str
    manifest: Mapping[str, Any]
    arrays: Mapping[str, np.ndarray]

    def value(self, key: str, expected: type[T]) -> T:
        value = self.manifest[key]
        if type(value) is not expected:
            raise InputError(f"'{key}' is not of type {expected.__name__}")
        return value

    def number(self, key: str, low: float = -math.inf, high: float = math.inf) -> float:
        value = self.manifest[key]
        if type(value) not in (int, float) or not math.isfinite(value) or not low <= value <= high:
            raise InputError(f"'{key}' is not a number from {low:g} to {high:g}")
        return float(value)

    def texts(self, key: str) -> tuple[str, ...]:
        values = self.value(key, list)
        if not all(isinstance(value, str) for value in values):
            raise InputError(f"'{key}' is not a list of texts")
        return tuple(values)

    def array(self, name: str, *shape: int | None) -> np.ndarray:
        """Return a finite array of this shape, in which None stands for any length."""
        array = self.arrays[name]
        fits = array.ndim == len(shape) and all(
            wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
        )
        if not fits or not np.isfinite(array).all():
            raise InputError(f"the array '{name}' has the wrong shape or is not finite")
        return array


def write_model(path: PathLike, model: ModelFile) -> None:
    """Write atomically. Equal models give equal bytes."""
    if sum(array.nbytes for array in model.arrays.values()) > MAX_UNPACKED_BYTES:
        raise InputError("The model is larger than 1 GiB. Train it with fewer or smaller trees.")
    header = {"format": FORMAT, "version": FORMAT_VERSION, "kind": model.kind}
    manifest = {**header, "written_by": __version__, "model": model.manifest}
    members = {MANIFEST: json.dumps(manifest, indent=1, allow_nan=False).encode()}
    for name, array in model.arrays.items():
        stream = io.BytesIO()
        np.save(stream, np.asarray(array, order="C"), allow_pickle=False)
        members[f"{name}.npy"] = stream.getvalue()
    with atomic_file(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


@contextmanager
def open_model(path: PathLike, kind: str | None = None) -> Iterator[ModelFile]:
    """Yield a file's contents. Build the model inside the block: any failure there is damage.

    >>> with open_model("forest.stvmodel", "hotspots") as stored:
    ...     trees, cutoff = Trees.from_arrays(stored.arrays), stored.number("cutoff", 0, 1)
    """
    path = Path(path)
    if not path.is_file():
        raise InputError(f"There is no model file at {path}. Check the path.")
    with _blaming(path):
        archive = zipfile.ZipFile(path)
    with archive:
        with _blaming(path):
            header = _read_header(archive)
        _require_usable(path, header, kind)
        with _blaming(path):
            names = [name for name in archive.namelist() if name.endswith(".npy")]
            arrays = {name[:-4]: _parse_array(_unpack(archive, name)) for name in names}
            yield ModelFile(header["kind"], header["model"], arrays)


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except PermissionError as error:
        raise InputError(f"{path} cannot be read. Check its permissions.") from error
    except _SIGNS_OF_DAMAGE as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise InputError(
            f"{path} is damaged or is not a model file ({cause[:200]}). "
            "Copy it again from its source, or train it again."
        ) from error


def _require_usable(path: Path, header: Mapping[str, Any], kind: str | None) -> None:
    if header["version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} was written by a newer STVMetastasis (model format {header['version']}; "
            f"this release reads up to {FORMAT_VERSION}). Update STVMetastasis."
        )
    if kind not in (None, header["kind"]):
        raise InputError(
            f"{path} is a {header['kind'][:40]} model, but a {kind} model is needed here. "
            "Choose another file."
        )


def _read_header(archive: zipfile.ZipFile) -> dict[str, Any]:
    members = archive.infolist()
    if MANIFEST not in archive.namelist():
        raise InputError(f"it has no {MANIFEST}")
    if (
        len(members) > MAX_ARRAYS
        or archive.getinfo(MANIFEST).file_size > MAX_MANIFEST_BYTES
        or sum(member.file_size for member in members) > MAX_UNPACKED_BYTES + MAX_MANIFEST_BYTES
    ):
        raise InputError(f"it unpacks to more than 1 GiB or {MAX_ARRAYS} arrays")
    if len(set(archive.namelist())) < len(members):
        raise InputError("it holds two members of one name")
    header = json.loads(_unpack(archive, MANIFEST))
    if header["format"] != FORMAT or type(header["version"]) is not int or header["version"] < 1:
        raise InputError("its manifest names no known format")
    if header["version"] <= FORMAT_VERSION and not isinstance(header["kind"], str):
        raise InputError("its manifest names no kind of model")
    return header


def _unpack(archive: zipfile.ZipFile, name: str) -> bytes:
    member = archive.getinfo(name)
    # Only these two methods stop unpacking at the size that is asked for.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError("it uses an unknown compression")
    with archive.open(member) as stream:
        return stream.read(member.file_size)


def _parse_array(content: bytes) -> np.ndarray:
    """Read a numeric .npy. Unlike np.load, this allocates nothing on the word of its header."""
    stream = io.BytesIO(content)
    if np.lib.format.read_magic(stream) != (1, 0):
        raise InputError("an array has an unknown layout")
    shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(stream)
    if fortran_order or dtype.kind not in "biuf":
        raise InputError("an array holds something other than rows of numbers")
    return np.frombuffer(content, dtype, offset=stream.tell()).reshape(shape).copy()
