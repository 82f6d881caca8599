import json

import pytest


def test_list_prints_ids_and_default_options(run_ecoc):
    stdout = run_ecoc("list").stdout
    assert stdout.count("Ecoc") == 8 and "sequence_length=5" in stdout
    assert "is_slippery=True" in run_ecoc("list FrozenLake-v1").stdout


@pytest.mark.slow
def test_compare_prints_final_returns_and_writes_files(run_ecoc, tmp_path):
    line = "compare FrozenLake-v1 -o is_slippery=no --solver qlearning --seeds 1 --seconds 1"
    status, stdout, stderr = run_ecoc(f"{line} --episodes 1 --out new")
    assert status == 0 and stdout.startswith("QLearning") and "QLearning, seed 0" in stderr
    assert {path.name for path in (tmp_path / "new").iterdir()} == {"compare.png", "compare.csv"}


def test_bench_prints_row_as_json(run_ecoc):
    status, stdout, _ = run_ecoc("bench --only 'step: textquest, num_distractors=200' --json")
    result = json.loads(stdout)
    assert status == 0 and list(result) == ["title", "code", "figures", "peak_gib", "machine"]
    assert result["title"].startswith("Step: TextQuest") and len(result["figures"]["µs"]) == 1
