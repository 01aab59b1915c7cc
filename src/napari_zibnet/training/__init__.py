"""Planning a retrain, running its recipe, and validating the result."""
