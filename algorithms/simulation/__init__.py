"""Simulators, and the rollouts that JAX compiles from them."""
