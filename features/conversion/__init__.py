"""Reading or copying values under another schema than they were written with."""
