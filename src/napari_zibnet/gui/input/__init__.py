"""Keyboard and drag-and-drop input."""
