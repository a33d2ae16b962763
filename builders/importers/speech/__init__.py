"""Speech corpora: each utterance has `audio` and `text`."""
