"""What the dilation rules share. No rule is defined here."""
