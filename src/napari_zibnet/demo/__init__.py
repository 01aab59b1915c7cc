"""A generated video and its project, for trying the plugin."""
