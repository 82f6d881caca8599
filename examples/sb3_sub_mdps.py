"""Train Stable-Baselines3's PPO on each sub-MDP of Mountain Car, and combine the results.

pip install stable-baselines3
python examples/sb3_sub_mdps.py
"""

import gymnasium as gym
import typer
from stable_baselines3 import PPO

from ecoc_envs.algorithms import evaluate
from ecoc_envs.wrappers import combine, sub_mdps


def make_env() -> gym.Env:
    env = gym.make("ecoc_envs:EcocMountainCar-v0", num_actions=5)
    return gym.wrappers.RescaleObservation(env, -1.0, 1.0)


def main(steps: int = 20_000) -> None:
    sub_envs = sub_mdps(make_env)
    models = []
    for sub_env in sub_envs:
        print(f"Training bit {sub_env.bit + 1} of {len(sub_envs)}")
        models.append(PPO("MlpPolicy", sub_env, n_steps=512, seed=0, device="cpu").learn(steps))
    env = make_env()
    env.action_space.seed(0)
    print(f"Random play: {evaluate(lambda _: env.action_space.sample(), env).mean:.1f}")
    print(f"Combined: {evaluate(combine(sub_envs, models), env).mean:.1f}")


if __name__ == "__main__":
    typer.run(main)
