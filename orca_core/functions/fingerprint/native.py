"""The library calls that look at a file without Python opening it, which no hook can see."""

import os
from collections.abc import Iterable, Set
from pathlib import Path

_FORMATS = ("csv", "parquet", "ipc", "json", "ndjson", "avro", "excel")
# By package, how the names of such functions start. The path is their first argument.
_READERS = {
    "polars": tuple(f"{verb}_{kind}" for verb in ("read", "scan") for kind in _FORMATS),
    "pandas": ("read_parquet", "read_hdf", "HDFStore"),
    "pyarrow": ("read_table", "read_feather", "ParquetFile"),
    "h5py": ("File",),
    "tables": ("open_file",),
    "netCDF4": ("Dataset",),
    "xarray": ("open_data", "load_data"),
    "rasterio": ("open",),
}
_PROBES = (os.path.exists, os.path.isfile, Path.exists, Path.is_file)
_OPENERS = ("open", "read", "load", "genfromtxt", "fromfile", "imread")


class FixedFiles:
    """Collects the fixed paths that code looks at in such ways."""

    def __init__(self, attributes: Set[str]) -> None:
        self._attributes = attributes  # those that the code names, filled in as it is scanned
        self._made: set[str] = set()
        self._native: set[str] = set()
        self._probed: set[str] = set()
        self._opened: set[str] = set()

    def note(self, callee: object, values: Iterable[object]) -> None:
        """Take in a call of `callee`, given the values that its first argument takes."""
        paths = [str(v) for v in values if isinstance(v, str | Path) and "://" not in str(v)]
        if not paths:
            return
        name = str(getattr(callee, "__name__", ""))
        starts = _READERS.get(str(getattr(callee, "__module__", "")).partition(".")[0], ())
        if name.startswith(starts) or callee is os.path.getsize:
            self._native.update(paths)
        elif any(callee is probe for probe in _PROBES):
            self._probed.update(paths)
        elif callee is Path:
            self._made.update(paths)
        elif name.startswith(_OPENERS):
            self._opened.update(paths)

    def paths(self) -> set[str]:
        """Files that are read natively, or that are opened only if they exist.

        One that is merely tested for is a signal between processes, such as "stop" or "done".
        """
        # What is called on a `Path` made inside the function is known only by name.
        probed = self._probed | (self._made if self._attributes & {"exists", "is_file"} else set())
        read = self._made if self._attributes & {"read_text", "read_bytes"} else set()
        return self._native | {p for p in probed & (self._opened | read) if not os.path.isdir(p)}
