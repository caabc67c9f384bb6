"""The generative Bayes classifier."""
