"""Readers and writers of label files, to and from `VideoLabels`. `catalog` lists the formats."""
