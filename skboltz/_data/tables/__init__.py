"""The states of a table's columns of numbers, categories and dates, and their units."""
