"""A program whose results must not depend on how many devices or hosts share its rollouts."""

import json
import sys

import gymnasium as gym
import jax
import numpy as np

from ecoc_envs.algorithms import ERCPI, PaperConfig, rollout_returns, simulator
from ecoc_envs.algorithms.simulation.sharding import SHARD_AXIS
from tests.support.fake_simulators import SampledTabular, make_lock_simulator
from tests.support.training import get_newest_policy

SHARDED_HORIZON = 2**14


def train_lock_solver(horizon):
    """Train on episodes of at most 4 steps, so that a longer `horizon` only adds shards."""
    lock = make_lock_simulator()
    sim = SampledTabular.from_tables(lock.successors, lock.rewards)
    solver = ERCPI(sim, states=61, hidden=[8], horizon=horizon)
    solver.learn(iterations=4)
    return solver


def get_lock_scores(solver):
    return get_newest_policy(solver).classifier.compute_scores(np.arange(4), np)


def run_workload():
    """Use random steps, action masks, and state counts that no device count divides."""
    rng = np.random.default_rng(0)
    env = gym.make("EcocRecommender-v0", features=rng.normal(size=(6, 3)))
    observation = env.reset(seed=0)[0]
    solvers = {
        "default": ERCPI(env, states=31, hidden=[8]),
        "paper": ERCPI.paper(env, config=PaperConfig(states=31, rollouts=2, horizon=3)),
    }
    results = {}
    for name, solver in solvers.items():
        scores = solver.learn(iterations=2).classifier.compute_scores(observation, np)
        results[f"{name} scores"] = scores.tolist()
    solvers["large"] = train_lock_solver(SHARDED_HORIZON)
    results["large scores"] = get_lock_scores(solvers["large"]).tolist()
    rooms = simulator(gym.make("EcocRooms-v0", num_categories=1, size=6))

    def sample_action(cell, key):
        return jax.random.randint(key, (), 0, 4)

    states = (np.arange(1, 8),)
    returns = rollout_returns(rooms, states, [0, 2], sample_action, rollouts=3, horizon=9)
    step_counts = [solver.history[-1].steps for solver in solvers.values()]
    return results | {"returns": returns.tolist(), "step counts": step_counts}


def measure_sharding():
    """Return the fraction of one call's states that this host plays, and on how many devices."""
    sim, cells, shard_indices = simulator(gym.make("EcocRooms-v0")), set(), set()

    def record_shard(cell, shard_index):
        cells.add(int(cell))
        shard_indices.add(int(shard_index))

    def estimate_value(cell):
        jax.debug.callback(record_shard, cell, jax.lax.axis_index(SHARD_AXIS))
        return 0.0

    distant_cells = (np.arange(12) * 65 + 92,)
    rollout_returns(sim, distant_cells, [0], lambda *_: 0, horizon=1, value=estimate_value)
    jax.effects_barrier()
    return {"device count": len(shard_indices), "state fraction": len(cells) / 12}


def collect_errors():
    """Return the messages of the calls that several hosts cannot share."""
    env, messages = gym.make("EcocRooms-v0"), []
    host_options = {"horizon": 1, "seed": jax.process_index()}
    for call in (
        lambda: ERCPI(env).learn(seconds=9),
        lambda: rollout_returns(env, (np.arange(1, 5),), [0], lambda *_: 0, **host_options),
    ):
        try:
            call()
        except ValueError as error:
            messages.append(str(error))
    return {"errors": messages}


if __name__ == "__main__":
    if arguments := sys.argv[1:]:
        address, host_index = arguments
        jax.distributed.initialize(address, 2, int(host_index), coordinator_bind_address=address)
    errors = collect_errors() if arguments else {}
    print(json.dumps(run_workload() | measure_sharding() | errors))
