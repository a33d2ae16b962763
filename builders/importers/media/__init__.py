"""What an import does to pictures and sounds on their way in."""
