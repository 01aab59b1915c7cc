"""The GUI's state, and its background threads and child process."""
