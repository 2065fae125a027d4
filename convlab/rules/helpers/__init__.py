"""What the rules of several subjects share. No rule is defined here."""
