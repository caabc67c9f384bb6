"""Relations between the columns of a table: finding them, and keeping them."""
