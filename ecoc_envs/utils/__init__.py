"""Argument validation, array namespaces, environment copies and other shared utilities."""
