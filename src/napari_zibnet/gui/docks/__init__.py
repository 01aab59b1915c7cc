"""The docks and their tabs."""
