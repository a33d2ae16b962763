"""Making datasets of datasets. What changes the rows scans once, and keeps an index."""
