"""Exporting labels and approved frames."""
