import pytest

import orca_core as orca
from orca_core.errors import InputValidationError
from orca_core.functions.secrets import redact, secret


def test_a_secret_is_redacted_in_each_spelling(monkeypatch):
    monkeypatch.setenv("SHORT_KEY", "p@ss/word")
    monkeypatch.setenv("LONG_KEY", "p@ss/word\nmore")
    assert (secret("SHORT_KEY"), secret("LONG_KEY")) == ("p@ss/word", "p@ss/word\nmore")
    assert redact("p@ss/word?k=p%40ss%2Fword") == "<secret SHORT_KEY>?k=<secret SHORT_KEY>"
    assert redact(repr("p@ss/word\nmore")) == "'<secret LONG_KEY>'"


def test_an_unset_secret_is_an_error(monkeypatch):
    monkeypatch.delenv("NO_SUCH_KEY", raising=False)
    with pytest.raises(InputValidationError, match="Set the environment variable NO_SUCH_KEY"):
        secret("NO_SUCH_KEY")


def test_rotating_a_secret_in_params_recomputes_nothing(monkeypatch):
    calls = []

    @orca.function_pod
    def fetch(x: int, header: str) -> int:
        calls.append(header)
        return x

    for key in ("first-key-1", "second-key-2"):
        monkeypatch.setenv("API_KEY", key)
        with orca.Pipeline("lab") as pipeline:
            rows = orca.DictSource([{"x": 1}], source_id="rows")
            fetch.pod(rows, params={"header": f"Bearer {secret('API_KEY')}"})
        assert pipeline.fetch.column("fetch") == [1]
    assert calls == ["Bearer first-key-1"]
