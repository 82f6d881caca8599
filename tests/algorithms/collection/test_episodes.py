import pytest

from ecoc_envs.algorithms.collection.episodes import TimeStep, play_episode, run_episode


@pytest.mark.parametrize(
    ("end_flag", "max_steps", "length", "is_cut"),
    [("terminated", 9, 3, False), ("truncated", 3, 3, False), ("terminated", 2, 2, True)],
)
def test_episode_stops_at_an_end_flag_or_at_max_steps(end_flag, max_steps, length, is_cut):
    def take_step(timestep, index, _):
        return TimeStep(timestep.observation + 1, None, 2.0, **{end_flag: index == 2})

    result = play_episode(take_step, TimeStep(0, None), max_steps)
    assert (result.total_reward, result.length, result.is_cut) == (2 * length, length, is_cut)
    assert result.last.observation == length


def test_coroutine_yields_only_before_inference_steps_and_discounts_rewards():
    def take_step(timestep, index, inference):
        return TimeStep(index + 1, None, inference or 1)

    episode = run_episode(take_step, TimeStep(0, None), 3, 0.5, {1})
    assert next(episode).observation == 1
    with pytest.raises(StopIteration) as stop:
        episode.send(8)
    assert stop.value.value.total_reward == 1 + 8 / 2 + 1 / 4
