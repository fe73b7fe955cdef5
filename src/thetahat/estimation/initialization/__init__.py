"""Starting values, and subsamples on which they are cheap to improve."""
