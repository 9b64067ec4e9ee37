"""Tables as people save them, in CSV files and workbooks. docs/csv.md states the rules."""

from orca_core.sources.text.delimited import read_csv
from orca_core.sources.text.workbook import read_workbook

__all__ = ["read_csv", "read_workbook"]
