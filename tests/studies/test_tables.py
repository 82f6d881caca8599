import csv
import math

from ecoc_envs.studies import tables
from ecoc_envs.studies.runner import Result


def test_table_row_has_medians_and_per_seed_values(capsys):
    figures = {"score": [3.0, 1.0, 2.0], "steps": [12345.0, 1.0, math.inf]}
    tables.print_results([Result("Task", "random", figures, 0.5, {})])
    expected = "| Task | score 2 | 3, 1, 2 | steps 12,345, random code | 0.50 |"
    assert expected in capsys.readouterr().out


def test_csv_escapes_formulas_but_not_numbers(tmp_path):
    tables.write_csv(tmp_path / "table.csv", [["-a", " @b", "+c", "d,é", -1.5, math.nan]])
    assert (tmp_path / "table.csv").read_text("utf-8-sig") == "'-a,' @b,'+c,\"d,é\",-1.5,\n"


def test_csv_escapes_formulas_after_any_whitespace(tmp_path):
    cells = ["=1", " =1", "\n=1", "\u00a0+1", "\u3000 @a", "\t-1"]
    tables.write_csv(tmp_path / "table.csv", [[*cells, "a=1", -1]])
    with (tmp_path / "table.csv").open(encoding="utf-8-sig", newline="") as file:
        assert next(csv.reader(file)) == [*(f"'{cell}" for cell in cells), "a=1", "-1"]
