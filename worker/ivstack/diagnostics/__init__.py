"""Whether a result can be trusted: the probe, the constraint proof and the verdict."""
