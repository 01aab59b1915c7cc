"""Frame display and playback."""
