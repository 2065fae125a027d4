"""What the rules for portability share. No rule is defined here."""
