"""What any program needs: errors, limits, paths and plain text."""
