"""The epoch loop, and what watches it."""
