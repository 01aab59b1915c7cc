"""The objects that Python programs work with."""
