"""Text-game environments."""
