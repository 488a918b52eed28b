"""How messages get in: checking, splitting into passages, importing and embedding."""
