"""Cross-fitting: the splits, the plan of fits, running and keying them, and stacking."""
