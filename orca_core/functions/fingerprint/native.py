"""The library calls that look at a file without Python opening it, which no hook can see."""

import os
from collections.abc import Iterable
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
_PROBES = (os.path.exists, os.path.isfile, os.path.getsize, Path.exists, Path.is_file)


def unseen_files(callee: object, values: Iterable[object]) -> list[str]:
    """The local paths that `callee` looks at, given the values that its first argument takes."""
    paths = [str(v) for v in values if isinstance(v, str | Path) and "://" not in str(v)]
    if not paths:
        return []
    if any(callee is probe for probe in _PROBES):
        return [path for path in paths if not os.path.isdir(path)]
    starts = _READERS.get(str(getattr(callee, "__module__", "")).partition(".")[0])
    return paths if starts and getattr(callee, "__name__", "").startswith(starts) else []
