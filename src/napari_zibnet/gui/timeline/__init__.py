"""The timeline widget: rendering and mouse interaction."""
