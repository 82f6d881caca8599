"""Agents that learn action values step by step, with and without action elimination."""
