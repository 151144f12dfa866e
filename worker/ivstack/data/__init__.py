"""From a data frame to arrays: what its columns hold, the rows that a job uses, and their cells."""
