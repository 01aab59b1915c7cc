"""Tabular label formats."""
