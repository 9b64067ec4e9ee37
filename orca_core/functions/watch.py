"""The files that calls read without declaring them."""

import sys
from collections.abc import Callable, Collection

from orca_core.functions.fingerprint.project import builtins_of, is_project_module
from orca_core.functions.fingerprint.starts import starts
from orca_core.functions.fingerprint.walk import survey
from orca_core.functions.kept import Keeper, Memo, refresh
from orca_core.functions.opens import Recording, Stamps, stamps_of, unwatched
from orca_core.functions.readers import listen
from orca_core.model.digests import stamp_of

__all__ = ["INHERITED", "Watch", "unwatched"]

# In a worker, this entry of a function's builtins names the files behind memos that came filled.
INHERITED = "__orca_files__"

# From import on, like the audit hook: a helper may load a file and keep it long before any run.
listen()


class Watch:
    """Watches one function's calls for one run.

    Making one empties the function's caches, memos and resources if the files, code or constants
    behind them have changed.
    """

    def __init__(self, function: object, ignore: Collection[str] = ()) -> None:
        with unwatched():
            walk = survey(function, ignore)
            self._keepers: dict[Keeper, None] = dict.fromkeys(refresh(walk, ignore))
        self._unseen = stamps_of(walk.effects.files)
        self._codes = {code for k in self._keepers if isinstance(k, Memo) for code in k.sites}
        self._starts = [starts[place] for place in walk.effects.state if place in starts]
        self._imports_by_name = walk.imports_by_name
        self._files: Stamps = {}
        for reached in walk.functions:
            self._files |= builtins_of(reached.__globals__).get(INHERITED, {})

    def calls(self, current: Callable[[], int]) -> Recording:
        """Attribute each file read in this thread or task, or its threads, to row `current()`."""
        return Recording(current, self._codes, self._keepers)

    def kept(self) -> Stamps:
        """The files that were read once and kept so far, which count for every row.

        Asked after calls, it also notes the state that they left.
        """
        for start in self._starts:
            start.settle()
        if self._imports_by_name:
            # Which module a row asked for is unknown, so the source of each one counts.
            for name, module in list(sys.modules.items()):
                path = is_project_module(module) and vars(module).get("__file__")
                if path and path not in self._files and name not in ("__main__", "__mp_main__"):
                    self._files[path] = stamp_of(path)
        # Native writes are as silent as native reads, so a file that changes is the calls' own.
        self._unseen = dict(self._unseen.items() & stamps_of(self._unseen).items())
        files = self._files | self._unseen
        for keeper in list(self._keepers):
            files |= keeper.files()
        return files
