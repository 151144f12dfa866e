"""Further findings. Each takes the moments or scores of an estimate, and gives part of a result."""
