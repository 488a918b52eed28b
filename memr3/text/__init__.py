"""Words, sentences and dates in plain text."""
