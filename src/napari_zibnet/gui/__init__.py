"""The GUI: the only package that imports napari, Qt or magicgui. It never imports torch."""
