"""The review window, which displays pages of thumbnails."""
