"""Row-cached, traceable pipelines. `orca_core.api` lists the public names.

They load together on the first use of any, so that `orca --help` does not wait for Polars.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

# Installs the audit hook now, to see files that a module reads and keeps before its first pod.
import_module("orca_core.functions.watch")

if TYPE_CHECKING:
    from orca_core.api import *  # noqa: F403

    __version__: str
else:

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("importlib.metadata").version("orca-dagster")
        public = name == "__all__" or not (name.startswith("_") or find_spec(f"{__name__}.{name}"))
        if not public or not hasattr(api := import_module("orca_core.api"), name):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals().update({each: getattr(api, each) for each in ("__all__", *api.__all__)})
        return globals()[name]

    def __dir__() -> list[str]:
        return list(__getattr__("__all__"))
