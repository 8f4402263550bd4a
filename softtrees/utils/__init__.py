"""Arguments, devices, processes, batching and hashing."""
