"""Tables of numbers, categories, dates and gaps, and the states of their columns."""
