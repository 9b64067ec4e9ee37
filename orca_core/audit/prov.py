"""A run as W3C PROV-JSON: snapshots are entities, and what made each one is an activity."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import quote

from orca_core.audit.executions import Outcomes, files_of
from orca_core.audit.lineage import Lineage, name_of, names
from orca_core.hashing.values import hex_of
from orca_core.model.indexing import positions
from orca_core.store.catalog import RunRecord
from orca_core.store.snapshots import Snapshot


def prov_document(lineage: Lineage, run: RunRecord, labels: Mapping[str, str]) -> dict[str, Any]:
    """The provenance of everything that `run` published or reused."""
    document = _Document(lineage)
    ended = datetime.fromisoformat(run.started) + timedelta(seconds=run.seconds)
    times = {"prov:startTime": run.started, "prov:endTime": ended.isoformat()}
    whole = document.add("activity", f"run/{run.run_id}", run.pipeline, status=run.status)
    document.parts["activity"][whole] |= times
    reports = {node["snapshot"]: node["status"] for node in run.nodes.values() if node["snapshot"]}
    for snapshot in lineage.upstream(*reports):
        rows = document.add_snapshot(snapshot, labels.get(snapshot.id) or name_of(snapshot))
        if reports.get(snapshot.id) == "updated":
            document.relate("wasInfluencedBy", influencee=rows, influencer=whole)
        else:
            document.relate("used", activity=whole, entity=rows)
    return {"prefix": {"orca": "urn:orca:"}, **document.parts}


class _Document:
    def __init__(self, lineage: Lineage) -> None:
        self._replay = lineage.replay
        self.parts: dict[str, dict[str, dict[str, Any]]] = defaultdict(dict)

    def add(self, kind: str, name: str, label: str, /, **facts: object) -> str:
        known = {f"orca:{key}": value for key, value in facts.items() if value not in (None, [])}
        self.parts[kind][_id(name)] = {"prov:label": label, **known}
        return _id(name)

    def relate(self, relation: str, **ends: str) -> None:
        links = self.parts[relation]
        links[f"_:{relation}{len(links)}"] = {f"prov:{role}": end for role, end in ends.items()}

    def add_snapshot(self, snapshot: Snapshot, label: str) -> str:
        rows = self.add(
            "entity",
            f"snapshot/{snapshot.id}",
            label,
            kind=snapshot.kind,
            rows=snapshot.rows,
            column=names(snapshot),
            dataVersion=snapshot.data_version,
            pipelineHash=snapshot.pipeline_hash,
            sourceVersion=snapshot.notes.get("version"),
        )
        identity = snapshot.detail.get("identity")
        step = self.add("activity", f"step/{snapshot.id}", name_of(snapshot), identity=identity)
        self.relate("wasGeneratedBy", entity=rows, activity=step)
        for parent in (_id(f"snapshot/{each}") for each in snapshot.inputs):
            self.relate("used", activity=step, entity=parent)
            self.relate("wasDerivedFrom", generatedEntity=rows, usedEntity=parent, activity=step)
        for path, digest in files_of(self._replay, snapshot).items():
            file = self.add("entity", f"file/{hex_of(path, digest)}", path, digest=digest)
            self.relate("wasInfluencedBy", influencee=rows, influencer=file)
        if snapshot.kind == "function":
            self._add_calls(snapshot, label, step)
        return rows

    def _add_calls(self, snapshot: Snapshot, label: str, step: str) -> None:
        """The executions whose results the step put together, which earlier runs may have made."""
        code = self.add("agent", f"function/{snapshot.detail['identity']}", name_of(snapshot))
        self.parts["agent"][code]["prov:type"] = {"$": "prov:SoftwareAgent", "type": "xsd:QName"}
        outcomes = Outcomes(self._replay, snapshot, positions(snapshot.rows))
        for at, each in enumerate(outcomes.executions(label)):
            calls = self.add(
                "activity",
                f"calls/{snapshot.id}/{at}",
                each.function,
                run=each.run_id,
                rows=each.rows,
                executor=each.executor.get("executor"),
                gitCommit=each.git.get("commit"),
                gitDirty=each.git.get("dirty"),
                package=[f"{name} {version}" for name, version in each.packages.items()],
            )
            self.relate("wasAssociatedWith", activity=calls, agent=code)
            self.relate("wasInformedBy", informed=step, informant=calls)


def _id(name: str) -> str:
    return f"orca:{quote(name)}"
