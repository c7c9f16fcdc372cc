"""The peers that several operators share, or that need a library of their own."""
