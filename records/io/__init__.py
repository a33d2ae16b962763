"""Files wherever they are: locations, ranges of bytes, compression and atomic writes."""
