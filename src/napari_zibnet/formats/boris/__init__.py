"""BORIS projects and their exported tables."""
