"""A model sweep: scikit-learn's data files x the rows of models.csv x five folds.

Add a row to models.csv and run again, and only that model is fitted.
"""

from importlib.util import find_spec
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

import polars as pl

import orca_core as orca

MODELS = Path(__file__).with_name("models.csv")
DATASETS = ["breast_cancer", "iris", "wine_data"]
FOLDS = 5


class Summary(NamedTuple):
    mean_accuracy: float
    spread: float


class Winner(NamedTuple):
    best_model: str
    best_accuracy: float


def classifier(family: str, setting: float) -> Any:
    """An unfitted model. `setting` is its C, its number of neighbours or its depth."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.tree import DecisionTreeClassifier

    match family:
        case "logistic":
            return LogisticRegression(C=setting, max_iter=1000)
        case "neighbours":
            return KNeighborsClassifier(int(setting))
        case "tree":
            return DecisionTreeClassifier(max_depth=int(setting), random_state=0)
    raise ValueError(f"The family is {family!r}. Give 'logistic', 'neighbours' or 'tree'.")


@orca.function_pod(output_keys="accuracy")
def fit(file: orca.File, family: str, setting: float, held_out: int) -> float:
    """Fit one model on all folds but one, and score it on that one."""
    import numpy as np
    from sklearn.model_selection import StratifiedKFold
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    table = np.loadtxt(file.read_text().splitlines(), delimiter=",", skiprows=1)
    x, y = table[:, :-1], table[:, -1]
    train, test = list(StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(x, y))[held_out]
    model = make_pipeline(StandardScaler(), classifier(family, setting)).fit(x[train], y[train])
    return float(model.score(x[test], y[test]))


@orca.function_pod
def summarise(accuracy: list[float]) -> Summary:
    """The mean and the standard deviation over the folds."""
    return Summary(fmean(accuracy), stdev(accuracy))


@orca.function_pod
def best(model: list[str], mean_accuracy: list[float]) -> Winner:
    """The most accurate model, the first by name among equals."""
    top = max(mean_accuracy)
    return Winner(model[mean_accuracy.index(top)], top)


def build(store: orca.Store | str | Path | None = None, models: Path = MODELS) -> orca.Pipeline:
    """Declare the sweep. Nothing is read or written until it runs."""
    package = find_spec("sklearn")  # importing it would take a second
    if package is None or package.origin is None:
        raise ImportError("The sweep needs scikit-learn: install orca-dagster[example].")
    shipped = Path(package.origin).parent / "datasets" / "data"

    pipeline = orca.Pipeline("sweep", store=store)
    with pipeline:
        files = orca.FileSource(shipped, "{dataset}.csv", source_id="files")
        datasets = files.filter(pl.col("dataset").is_in(DATASETS), label="datasets")
        settings = orca.CSVSource(models, tag_columns=["model"], source_id="models")
        folds = orca.DictSource(
            [{"fold": fold, "held_out": fold} for fold in range(FOLDS)],
            tag_columns=["fold"],
            source_id="folds",
        )
        grid = orca.Join(cross=True)(datasets, settings, folds, label="grid")
        fits = fit.pod(grid, label="fits")
        scores = summarise.pod(
            fits.group_by(["dataset", "model"], label="by_model"), label="scores"
        )
        leaderboard = scores.as_source("leaderboard")
        best.pod(leaderboard.group_by("dataset", label="by_dataset"), label="winners")
    return pipeline


if __name__ == "__main__":
    sweep = build()
    print(sweep.run())
    print(sweep.leaderboard.to_polars().sort("dataset", -pl.col("mean_accuracy")))
