"""Frame-exact video reading. Frames are indexed from 0 in presentation order, as a sequential decode yields them."""
