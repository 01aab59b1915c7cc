"""Selection of samples for review, and error estimates for the unreviewed draft."""
