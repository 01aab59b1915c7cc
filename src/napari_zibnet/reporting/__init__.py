"""The study report: one HTML page, and its statistics as CSV tables."""
