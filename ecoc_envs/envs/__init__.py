"""The built-in environments, and the base classes for writing a new one."""

from ecoc_envs.envs.rules import Rules, RulesEnv
from ecoc_envs.envs.vector import RulesVectorEnv

__all__ = ["Rules", "RulesEnv", "RulesVectorEnv"]
