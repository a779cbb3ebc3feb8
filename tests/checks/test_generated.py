"""A quick sample of the generated datasets. docs/trials.md has the figures of a full run."""

import pytest

from support.generated import trials


@pytest.mark.parametrize("seed", range(120))
def test_a_healthy_dataset_gets_no_false_alarm(seed):
    trial = trials.check_healthy(seed)
    assert trial.outcome not in trials.FAILURES, trial.about


@pytest.mark.parametrize("seed", range(6))
def test_nor_does_a_large_one(seed):
    trial = trials.check_healthy(seed, large=True)
    assert trial.outcome not in trials.FAILURES, trial.about


@pytest.mark.parametrize("first", range(0, 120, 20))
def test_repair_keeps_nothing_that_the_evidence_speaks_against(first):
    made = [trials.repair_damaged(seed) for seed in range(first, first + 20)]
    assert [trial for trial in made if trial.outcome in trials.FAILURES] == []
    assert sum(trial.outcome == "refused" for trial in made) < len(made) / 3
