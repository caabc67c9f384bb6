"""One update of each kind of model."""
