"""Actions as digits, action masks, and observations as arrays."""
