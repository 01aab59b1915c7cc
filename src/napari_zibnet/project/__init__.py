"""The project directory: its database, cache and model versions."""
