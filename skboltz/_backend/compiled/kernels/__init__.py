"""The kernels; `matrix` says how each is called."""
