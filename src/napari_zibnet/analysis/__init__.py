"""From a recording to cached previews, features and scores, here or on a cluster."""
