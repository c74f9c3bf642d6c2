"""rustls during a traced run: which candidates carry plaintext, and for which connection."""
