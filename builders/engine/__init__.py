"""What every write shares: examples are gathered into chunks, encoded and counted."""
