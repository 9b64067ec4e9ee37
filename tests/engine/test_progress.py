import logging
import sys

import orca_core as orca
from orca_core.engine import progress
from tests.engine.helpers import single


@orca.function_pod
def same(x: int) -> int:
    return x


def test_a_line_gives_the_rate_the_time_left_and_the_hits():
    line = str(orca.Progress("sort", done=10, total=1010, cached=5, failed=1, seconds=20))
    assert line == "sort: 10 of 1,010 calls, 0.50/s, about 2,000 s left; 5 rows cached, 1 failed"


def test_a_listener_hears_the_last_counts(config):
    heard = []
    single(same, 2).run()
    single(same, 5, config).run(progress=heard.append)
    assert [(p.label, p.done, p.total, p.cached) for p in heard][-1:] == [("out", 3, 3, 2)]


def test_a_terminal_gets_a_bar_unless_progress_is_off(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_BAR_AFTER", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    single(same, 2).run(progress=False)
    assert capsys.readouterr().err == ""
    single(same, 5).run()
    bar = capsys.readouterr().err
    assert "out: 100%" in bar and "3/3" in bar and "cached=2" in bar


def test_elsewhere_a_long_node_logs_lines(monkeypatch, caplog):
    monkeypatch.setattr(progress, "_FIRST_LINE", 0)
    with caplog.at_level(logging.INFO, "orca"):
        single(same, 2).run()
    assert caplog.messages[-1].startswith("out: 2 of 2 calls")
