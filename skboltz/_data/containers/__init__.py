"""The one way in and out: a container, its typed columns, and their cells."""
