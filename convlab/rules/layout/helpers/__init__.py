"""What the layout rules share. No rule is defined here."""
