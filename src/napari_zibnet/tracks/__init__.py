"""Pure functions and value types for labels and scores. Frame intervals are half-open."""
