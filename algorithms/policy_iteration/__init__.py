"""Rollout classification policy iteration: the solvers and their parts."""
