"""Partition functions, bounds, conditionals and diagnoses."""
