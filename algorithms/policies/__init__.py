"""Policies: their features, their networks and their files."""
