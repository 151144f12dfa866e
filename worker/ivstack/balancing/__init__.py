"""The balanced estimate: a basis of terms, the search for them, and taking them out exactly."""
