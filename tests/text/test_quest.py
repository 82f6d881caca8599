from collections import deque

import gymnasium as gym
import pytest
from gymnasium.utils.env_checker import check_env

import ecoc_envs  # noqa: F401


@pytest.mark.parametrize("seed", range(4))
def test_exhaustive_search_finds_one_six_step_solution(seed):
    env = gym.make("EcocTextQuest-v0", num_distractors=5, quest_seed=seed)

    def replay(path):
        results = [(env.reset()[0],), *(env.step(action) for action in path)]
        return results[-1]

    visited, queue, useful, winning_lengths = {replay([])[0]}, deque([[]]), set(), []
    while queue:
        path = queue.popleft()
        for action, command in enumerate(env.unwrapped.commands):
            before = replay(path)[0]
            text, reward, terminated, _, info = env.step(action)
            assert text in env.observation_space and reward == (100 if terminated else -1)
            assert info["eliminate"] == (text == before and not terminated)
            useful |= set() if info["eliminate"] else {command}
            winning_lengths += [len(path) + 1] * terminated
            if text not in visited:
                visited.add(text), queue.append([*path, action])
    assert winning_lengths == [6] and len(useful) == 9


@pytest.mark.parametrize(("options", "count"), [({}, 209), ({"num_distractors": 1200}, 1209)])
def test_commands_are_distinct_and_env_checker_passes(options, count):
    env = gym.make("EcocTextQuest-v0", **options)
    assert len(set(env.unwrapped.commands)) == env.action_space.n == count
    assert env.spec.max_episode_steps == 100
    check_env(env.unwrapped)


def test_renders_last_turn():
    env = gym.make("EcocTextQuest-v0", render_mode="ansi")
    env.reset(), env.step(env.unwrapped.commands.index("take key"))
    assert env.render() == "> take key\nThere is no key here.\n"
