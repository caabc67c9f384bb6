"""The stages of a fit and their runner, the epoch loop, and the learners."""
