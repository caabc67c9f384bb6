"""Tables in memory and on a cluster, read as states of visible units."""
