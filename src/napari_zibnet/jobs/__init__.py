"""The GUI's job requests, and the child process that runs them."""
