import os
from pathlib import Path

from example_project import sweep


def test_declaring_the_sweep_touches_nothing():
    assert "leaderboard" in list(sweep.build(models=Path("absent.csv")))
    assert os.listdir() == []


def test_a_new_parameter_row_fits_only_the_new_models():
    models = Path("models.csv")
    models.write_text("".join(sweep.MODELS.read_text().splitlines(keepends=True)[:2]))
    per_model = len(sweep.DATASETS) * sweep.FOLDS
    assert sweep.build(models=models).run()["fits"].computed == per_model
    models.write_text(models.read_text() + "stump,tree,1\n")
    pipeline = sweep.build(models=models)
    fits = pipeline.run()["fits"]
    assert (fits.computed, fits.cached) == (per_model, per_model)
    assert len(pipeline.leaderboard.to_polars()) == 2 * len(sweep.DATASETS)
    assert set(pipeline.winners.column("best_model")) == {"logistic-weak"}
    assert min(pipeline.winners.column("best_accuracy")) > 0.9
