"""Plain fitted models, and the plans that train them. Estimators hold these."""
