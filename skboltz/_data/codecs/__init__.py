"""Between the user's columns and the visible units."""
