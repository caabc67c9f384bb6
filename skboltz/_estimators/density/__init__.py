"""Models of rows without labels."""
