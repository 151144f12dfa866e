"""The final stage: from residuals to estimates, errors and tests."""
