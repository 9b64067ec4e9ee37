"""Checking a store, and dropping what is damaged so that the next run computes it again."""

from dataclasses import asdict, dataclass
from typing import Any

from orca_core.model.display import counted, text_table
from orca_core.store import leases
from orca_core.store.bucket import Bucket, Document
from orca_core.store.catalog import Head
from orca_core.store.chains import Chain
from orca_core.store.collect import downstream_first
from orca_core.store.damage import Damage
from orca_core.store.datasets import version_key
from orca_core.store.delta import DeltaLog, read_file, write_file
from orca_core.store.derived import derived_folder
from orca_core.store.inventory import root_of
from orca_core.store.results import KEY, results_folder, with_keys_read
from orca_core.store.snapshots import Snapshot, snapshot_key


@dataclass(frozen=True)
class Problem:
    """A file that is "missing" or "damaged"."""

    path: str
    problem: str


@dataclass(frozen=True, repr=False)
class Checked:
    """What `check` found, and what it did about it."""

    files: int
    problems: tuple[Problem, ...] = ()
    repaired: bool = False
    notes: tuple[str, ...] = ()
    """What a repair dropped, and what to do about it."""

    @property
    def ok(self) -> bool:
        """Whether the store is sound now."""
        return self.repaired or not self.problems

    def to_dict(self) -> dict[str, Any]:
        """The same as JSON."""
        problems = [asdict(problem) for problem in self.problems]
        return {"ok": self.ok, **vars(self), "problems": problems, "notes": list(self.notes)}

    def __repr__(self) -> str:
        title = f"Checked {counted(self.files, 'file')}: {counted(len(self.problems), 'problem')}"
        if not self.problems:
            return title
        advice = "Repaired." if self.repaired else "`orca check --repair` drops what is damaged."
        rows = [[each.problem, each.path] for each in self.problems]
        return text_table(title, ["problem", "file"], rows, [advice, *self.notes])


def check(bucket: Bucket, repair: bool) -> Checked:
    """Look for damage. A sound store is read without holding up any run."""
    damage, notes = Damage(bucket), []
    if damage.problems:  # they may be only the traces of a collection that ran meanwhile
        with leases.upkeep(bucket, removes=repair, alone=repair):
            damage = Damage(bucket)
            notes = _Repair(damage).run() if repair and damage.problems else []
    problems = tuple(Problem(*each) for each in sorted(damage.problems.items()))
    return Checked(len(damage.inventory.files), problems, repair and bool(problems), tuple(notes))


class _Repair:
    """References go before what they name, so a repair that is cut short can be made again."""

    def __init__(self, damage: Damage) -> None:
        self._damage, self._bucket = damage, damage.bucket
        self._notes: list[str] = []
        self._lost = set(damage.lost)
        self._tables = [
            folder
            for folder, log in damage.logs.items()
            if log is None
            or not all(map(damage.is_intact, keys := list(map(log.key, log.files))))
            or not damage.rows.keys().isdisjoint(keys)
        ]

    def run(self) -> list[str]:
        damage, bucket = self._damage, self._bucket
        self._lose_untraceable()
        for key, document in damage.below("heads", "failures").items():
            self._mend_head(key, document)
        for key, record in damage.below("runs").items():
            self._mend_run(key, record)
        inputs = {i: list(s.inputs) for i, s in damage.snapshots.items() if i in self._lost}
        for each in downstream_first(inputs):
            bucket.delete(snapshot_key(each))
        for key, binding in damage.below("datasets").items():
            if binding["version"] in damage.lost_datasets:
                bucket.delete(key)
                if "name" in binding:
                    self._notes.append(f"Dataset {binding['name']!r} is lost. Put it again.")
        for folder in self._tables:
            self._mend_table(folder)
        for key in damage.inventory.files:
            if bucket.location(key) in damage.problems and "/_delta_log/" not in key:
                self._remove(key)
        return self._notes

    def _files(self, folder: str) -> dict[str, int]:
        """The intact files that a table should have. With no log, that is all in its folder."""
        damage = self._damage
        if log := damage.logs.get(folder):
            files = log.files
        else:
            files = {name: f.size for name, f in damage.inventory.data.get(folder, {}).items()}
        if root_of(folder) == "datasets":
            version = folder.rpartition("/")[2]
            listing = damage.documents.get(version_key(version), {"files": []})
            lost = version in damage.lost_datasets
            files = {name: files[name] for name in listing["files"] if name in files and not lost}
        return {name: n for name, n in files.items() if damage.is_intact(f"{folder}/{name}")}

    def _lose_untraceable(self) -> None:
        """Also give up the snapshots whose results are lost, so that those are computed again."""
        damage, keys = self._damage, {}
        for folder in self._tables:
            if root_of(folder) == "results":
                keys[folder] = [
                    with_keys_read(read_file(self._bucket, key, [KEY]))[KEY].filter(
                        damage.usable_rows(key)
                    )
                    for key in (f"{folder}/{name}" for name in self._files(folder))
                ]

        def has_results(snapshot: Snapshot) -> bool:
            folder = results_folder(snapshot.detail["name"], snapshot.detail["identity"])
            if folder not in keys or snapshot.notes["results_store"]:
                return True
            chain = Chain(self._bucket, snapshot.table or "", snapshot.segments, [KEY])
            wanted = chain.table[KEY]
            for held in keys[folder]:
                wanted = wanted.filter(~wanted.is_in(held.implode()))
            return wanted.is_empty()

        inputs = {each: list(snapshot.inputs) for each, snapshot in damage.snapshots.items()}
        for each in reversed(downstream_first(inputs)):
            snapshot = damage.snapshots[each]
            if each not in self._lost and (
                not self._lost.isdisjoint(snapshot.inputs)
                or (snapshot.kind == "function" and not has_results(snapshot))
            ):
                self._lost.add(each)

    def _mend_head(self, key: str, head: Document) -> None:
        name, snapshot = f"{head['pipeline']}/{head['label']}", head["snapshot"]
        if snapshot in self._lost:
            part = "" if head["partition"] is None else f", partition {head['partition']!r},"
            what = "rows" if root_of(key) == "heads" else "list of failed rows"
            self._notes.append(f"Node {name}{part} lost its {what}. Run it again.")
            self._remove(key, head)
        elif snapshot:
            source_id = self._damage.snapshots[snapshot].detail.get("source_id", "")
            log = self._damage.snapshots[snapshot].notes.get("log")
            if {derived_folder(head["pipeline"], source_id), log} & set(self._tables):
                self._bucket.put_document(key, head | {"recipe": None})
                self._notes.append(f"Node {name} writes its table again in its next run.")

    def _mend_run(self, key: str, record: Document) -> None:
        lost = [
            (node, kind)
            for node in record["nodes"].values()
            for kind in ("snapshot", "errors")
            if node.get(kind) in self._lost
        ]
        for node, kind in lost:
            node[kind] = None
        if lost:
            self._bucket.put_document(key, record)

    def _mend_table(self, folder: str) -> None:
        bucket, root = self._bucket, root_of(folder)
        files, outdated = {} if root == "derived" else self._files(folder), []
        for name in list(files) if root == "results" else ():
            if not (usable := self._damage.usable_rows(key := f"{folder}/{name}")).all():
                del files[name]
                outdated.append(key)
                if usable.any():
                    files.update(
                        [write_file(bucket, folder, read_file(bucket, key).filter(usable))]
                    )
        log = self._damage.logs[folder]
        if log and root in ("sources", "operators") and files != log.files:
            self._notes.append(f"Earlier rows in {folder} are lost from its history.")
        if not files:
            (log or DeltaLog(bucket, folder)).drop()
            return
        schema = read_file(bucket, f"{folder}/{next(iter(files))}").schema
        (log or DeltaLog(bucket, folder)).restart(None if log else schema, files)
        for key in outdated:
            bucket.delete(key)

    def _remove(self, key: str, head: Document | None = None) -> None:
        """Remove a file. A partition leaves a mark, or the others would pass for the whole node."""
        if root_of(key) != "heads" or key.count("/") < 3:
            if root_of(key) == "shared":  # only its presence counts
                self._bucket.put_document(key, {"table": None})
            else:
                self._bucket.delete(key)
            return
        _, pipeline, label, partition = key.removesuffix(".json").split("/")
        head = head or vars(Head(pipeline, label, partition, None, None, ""))
        self._bucket.put_document(key, head | {"snapshot": None, "recipe": None})
