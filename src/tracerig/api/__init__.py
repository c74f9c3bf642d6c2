"""The commands as functions. The top of the package exports them."""
