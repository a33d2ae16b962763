"""Reading from object stores and web servers. Nothing here is imported for local files."""
