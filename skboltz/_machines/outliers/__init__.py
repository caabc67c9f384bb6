"""What the outlier detector has learned, and how odd rows and cells are to it."""
