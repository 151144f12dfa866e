"""From moments to scores, errors and tests. Arrays go in, and what is undefined is NaN."""
