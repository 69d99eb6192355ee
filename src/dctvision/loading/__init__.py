"""From a data set to batches: the order of an epoch, threads, and caches."""
