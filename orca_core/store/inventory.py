"""One listing of a store, sorted into its tables, documents and output folders."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from orca_core.store.bucket import Bucket, Document, Listed
from orca_core.store.delta import LOG
from orca_core.store.leases import LEASES

TABLES = ("results", "values", "nodes", "sources", "errors", "operators", "derived", "datasets")
DOCUMENTS = (
    *("heads", "failures", "runs", "snapshots", "executions", "filelists"),
    *("adoptions", "shared", "digests", "datasets"),
)
_OUTPUT_FOLDER = re.compile(r"(?:^|/)(files/[0-9a-f]{32})(?:/|$)")


class Inventory:
    """Only what the store itself writes is taken in; anything else is left alone."""

    def __init__(self, bucket: Bucket) -> None:
        self.bucket = bucket
        self.files = {f.key: f for f in bucket.list() if not f.key.startswith(LEASES)}
        self.outputs: dict[str, list[Listed]] = defaultdict(list)
        """The files of each output folder."""
        self.leftovers: list[Listed] = []
        """Lock files, and drafts: both are garbage unless a run is active."""
        self.data: dict[str, dict[str, Listed]] = {}
        """Each table's Parquet files by name, whether or not its log has them."""
        self.logs: dict[str, list[Listed]] = defaultdict(list)
        self._documents: dict[str, list[Listed]] = defaultdict(list)
        for key in sorted(self.files):
            self._sort(self.files[key])

    def tables(self, *roots: str) -> list[str]:
        """The tables below these top folders."""
        return [folder for folder in self.data if root_of(folder) in roots]

    def documents(self, *folders: str) -> list[Listed]:
        """The JSON files below these folders."""
        return [
            file
            for folder in folders
            for file in self._documents[root_of(folder)]
            if file.key.startswith(f"{folder}/")
        ]

    def read(self, *folders: str) -> Iterator[tuple[Listed, Document]]:
        """The same with their content, less any that a run has removed since."""
        for file in self.documents(*folders):
            if (document := self.bucket.get_document(file.key)) is not None:
                yield file, document

    def _sort(self, file: Listed) -> None:
        root, (folder, _, name) = root_of(file.key), file.key.rpartition("/")
        if root == "files":
            for output in output_folders([file.key]):
                self.outputs[output].append(file)
        elif root == ".locks" or re.fullmatch(r"\.[0-9a-f]{16}\.tmp", name):
            self.leftovers.append(file)
        elif root in TABLES and folder.endswith(f"/{LOG}"):
            self.data.setdefault(table := folder.removesuffix(f"/{LOG}"), {})
            self.logs[table].append(file)
        elif root in TABLES and re.fullmatch(r"[0-9a-f]{8}-[0-9a-f]{32}\.parquet", name):
            self.data.setdefault(folder, {})[name] = file
        elif name.endswith(".json"):
            self._documents[root].append(file)


def root_of(key: str) -> str:
    """The top folder."""
    return key.partition("/")[0]


def stem_of(file: Listed) -> str:
    """A document's name: a snapshot's id, say."""
    return file.key.rpartition("/")[2].removesuffix(".json")


def output_folders(paths: Iterable[str]) -> set[str]:
    """The output folders that these paths lie in, however the store's root is spelled in them."""
    return {found[1] for path in paths if (found := _OUTPUT_FOLDER.search(path))}


def snapshots_of_run(record: Document) -> list[str]:
    """The snapshots that a run's record names: of rows, and of failures."""
    named = (node.get(kind) for node in record["nodes"].values() for kind in ("snapshot", "errors"))
    return [each for each in named if each]
