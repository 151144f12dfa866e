"""A result for people: in the terminal, as tables for papers, and as a report."""
