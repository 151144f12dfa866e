"""A search, apart from the job's learners, for a way to rebuild the instrument from controls."""
