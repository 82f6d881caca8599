"""Wrappers that transform any environment's actions. Importing them never imports JAX."""

from ecoc_envs.elimination.eliminator import Eliminator
from ecoc_envs.elimination.ridge import Bound
from ecoc_envs.wrappers.binary_search import BinaryActionSearchWrapper
from ecoc_envs.wrappers.combined import CombinedPolicy, combine
from ecoc_envs.wrappers.elimination import ActionEliminationWrapper
from ecoc_envs.wrappers.nearest import NearestActionWrapper
from ecoc_envs.wrappers.sub_mdp import BinarySubMDPWrapper, sub_mdps
from ecoc_envs.wrappers.vector_elimination import VectorActionEliminationWrapper

__all__ = [
    "ActionEliminationWrapper",
    "BinaryActionSearchWrapper",
    "BinarySubMDPWrapper",
    "Bound",
    "CombinedPolicy",
    "Eliminator",
    "NearestActionWrapper",
    "VectorActionEliminationWrapper",
    "combine",
    "sub_mdps",
]
