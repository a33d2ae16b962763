"""The built-in connectors, other than those for media."""
