"""The files that are read by native code or a subprocess, or are only tested for.

None of these raises an `open` event, so the Python functions that lead to them are tapped.
"""

import os
import random
import re
import sys
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from orca_core.functions import opens
from orca_core.functions.fingerprint.ambient import seeds
from orca_core.functions.fingerprint.native import expanded, scanned
from orca_core.functions.fingerprint.project import is_library_source, project_module
from orca_core.functions.taps import tap
from orca_core.model.digests import PRESENCE

Options = Mapping[str, Any]

_FORMATS = ("csv", "parquet", "ipc", "ipc_stream", "json", "ndjson", "lines", "avro", "excel")
# By module, the functions that take a path first, and read it unless `mode` says otherwise.
_READERS = {
    "polars": " ".join(f"read_{kind}" for kind in _FORMATS),
    "pyarrow.parquet": "read_table ParquetFile.__init__ ParquetDataset.__init__",
    "pyarrow.dataset": "dataset",
    "h5py": "File.__init__",
    "tables": "open_file",
    "xarray": "open_dataset open_dataarray open_mfdataset",
    "soundfile": "SoundFile.__init__",
    "cv2": "imread imreadmulti",
    "rasterio": "open",
    "duckdb": "read_csv read_parquet read_json",
}
# These give up without an `open` or a listing when they find nothing.
_CAUTIOUS = ("glob", "pathlib", "numpy.lib._datasource")
# Text where a table stands, or that ends as a table's file does. Other text is not searched for.
_FILES_IN_SQL = re.compile(
    r"""(?: (?: \bfrom | \bjoin | \bread_\w+\s*\( ) [\s\[]* '
          | ' (?= [^']+ \.(?: [ct]sv | parquet | json ) )
        ) ([^']+) '""",
    re.IGNORECASE | re.VERBOSE,
)
_WORD = re.compile(r"""'([^']+)'|"([^"]+)"|([^\s'"=<>|;&()]+)""")


def _paths(source: object) -> Iterator[str]:
    """The local paths in an argument, which may as well be a URL, a buffer or a list."""
    if not opens.is_for_project():
        return
    for each in source if isinstance(source, list | tuple) else [source]:
        path = os.fsdecode(each) if isinstance(each, str | os.PathLike) else ""
        if path and "://" not in path and "\0" not in path:
            yield os.path.expanduser(path)


def _reads(source: object, options: Options) -> None:
    for pattern in _paths(source):
        for path in expanded(pattern):
            opens.read(path, sure=options.get("mode") in (None, "r"))


def _scans(source: object, options: Options) -> None:
    scanned.update(_paths(source))
    _reads(source, options)


def _writes(target: object, _: Options) -> None:
    for path in _paths(target):
        opens.written(path)


def _reads_or_writes(target: object, _: Options) -> None:
    for path in _paths(target):
        opens.read(path, sure=False)


def _opens_delta(table: object, _: Options) -> None:
    for path in _paths(table):
        opens.read(os.path.join(path, "_delta_log"), "/")


def _probes(suffix: str, target: Any, _: Options) -> None:
    if not opens.recordings():
        return
    caller = sys._getframe(3)  # past the tap's two frames
    if not is_library_source(caller.f_code.co_filename):
        # A folder's size says nothing of the files in it.
        opens.read(target, suffix or PRESENCE * os.path.isdir(target))
    elif str(caller.f_globals.get("__name__")).startswith(_CAUTIOUS):
        for path in _paths(target):
            if not os.access(path, os.F_OK):
                opens.read(path, PRESENCE, sure=False)


def _runs(command: Any, folder: Any = None) -> None:
    """Take each word of a command line for a file that may be read, or written."""
    if not opens.recordings():
        return
    for argument in map(os.fsdecode, command if isinstance(command, list) else [command]):
        for word in {argument, *map("".join, _WORD.findall(argument))}:
            path = os.path.join(os.fsdecode(folder or ""), word)
            if os.path.isfile(path):
                opens.read(path, sure=False)
            else:
                opens.may_write(path)


def _queries(query: object, _: Options) -> None:
    for pattern in _paths(_FILES_IN_SQL.findall(query) if isinstance(query, str) else []):
        for path in filter(os.path.isfile, expanded(pattern)):
            opens.read(path, sure=False)


def _unpickles(module: str, _: str) -> None:
    """No fingerprint reaches a class that only a pickled file names, so its source counts."""
    if opens.recordings() and (found := project_module(module, {})):
        opens.read(vars(found).get("__file__"))


def _seeds(seed: object, others: Options) -> None:
    if others["self"] is vars(random)["_inst"] and not opens.recordings():
        seeds[id(others["self"])] = None if seed is None else repr(seed)


def listen() -> None:
    """Install the taps."""
    for module, names in _READERS.items():
        tap(module, names, _reads)
    tap("polars", " ".join(f"scan_{kind}" for kind in _FORMATS), _scans)
    tap("polars", " ".join(f"DataFrame.write_{k} LazyFrame.sink_{k}" for k in _FORMATS), _writes)
    tap("xarray", "Dataset.to_netcdf", _writes)
    tap("cv2", "imwrite", _writes)
    # PyArrow's compiled readers and writers all pass their paths through this.
    tap("pyarrow.util", "_stringify_path", _reads_or_writes)
    tap("duckdb", "sql query", _queries)
    tap("deltalake", "DeltaTable.__init__", _opens_delta)
    tap("os.path", "exists lexists isfile isdir", partial(_probes, PRESENCE))
    tap("pathlib", "Path.exists Path.is_file Path.is_dir", partial(_probes, PRESENCE))
    tap("os.path", "getsize getmtime", partial(_probes, ""))
    tap("pathlib", "Path.stat", partial(_probes, ""))
    tap("random", "Random.seed", _seeds)
    opens.HANDLERS["subprocess.Popen"] = lambda _, command, folder, __: _runs(command, folder)
    opens.HANDLERS["os.system"] = _runs
    opens.HANDLERS["pickle.find_class"] = _unpickles
