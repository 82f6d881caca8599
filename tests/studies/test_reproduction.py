import csv
from contextlib import nullcontext
from operator import call

import pytest

from ecoc_envs import studies
from ecoc_envs.studies import experiments, runner
from ecoc_envs.studies.experiments import Run


@pytest.fixture
def calls(monkeypatch):
    """The (title, seed) of each job. Jobs return fixed metrics, and the tenth is interrupted."""
    calls = []

    def run_fake_job(seed, run, protocol):
        calls.append((run.title, seed))
        if len(calls) == 10:
            raise KeyboardInterrupt
        if run.task in experiments.AGENTS:
            return {str(steps): -seed for steps in experiments.get_curve_steps(protocol, run.task)}
        seconds = 8 if run.learner.startswith("RCPI") else 2
        is_paper = run.learner.endswith(".paper")
        times = {"simulation s": seconds, "learning s": 1} if is_paper else {"total s": seconds}
        return {"return": -seed, "code": "random"} | times

    monkeypatch.setattr(Run, "create_job", lambda run, protocol: (run_fake_job, (run, protocol)))
    monkeypatch.setattr(runner, "open_subprocess", lambda: nullcontext(call))
    return calls


@pytest.mark.slow
def test_restart_skips_finished_runs_and_writes_all_files(calls, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        studies.reproduce(tmp_path)
    paths = studies.reproduce(tmp_path)
    assert calls[9] == calls[10] and len(set(calls)) == len(calls) - 1
    assert len(paths) == 6 and all(path.stat().st_size for path in paths)
    timings, runs = (list(csv.reader(p.read_text("utf-8-sig").splitlines())) for p in paths[-2:])
    assert ["As published", "ERCPI", "2.0", "1.0", "3.0", "3.0", "4.0"] in timings
    assert ["Our defaults", "ERCPI", "", "", "2.0", "4.0", ""] in timings
    assert {(row[0], int(row[2])) for row in runs[1:]} == set(calls) and "jax" in runs[0]
    with pytest.raises(FileExistsError, match="results of the full reproduction"):
        studies.reproduce(tmp_path, quick=True)


def test_corrupt_journal_is_reported_and_preserved(tmp_path):
    (tmp_path / "runs.jsonl").write_text('{"title": 1}')
    with pytest.raises(ValueError, match="jsonl is corrupt"):
        studies.reproduce(tmp_path)
    assert (tmp_path / "runs.jsonl").read_text() == '{"title": 1}'
