"""Importing label files: plan the changes, report them, and store them as one edit."""
