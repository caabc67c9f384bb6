"""From options and a summary of the data to a list of stages.

Every "auto" of a fit is resolved here. Each kind of model has a file, whose ``stages``
says what its fit does.
"""
