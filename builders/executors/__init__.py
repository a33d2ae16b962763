"""Where a build's tasks run: in local processes, or on Beam."""
