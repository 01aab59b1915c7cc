"""The entry point of `python -m napari_zibnet.cli`."""

from . import main

main()
