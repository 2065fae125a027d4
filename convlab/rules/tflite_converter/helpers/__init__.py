"""What the converter's rules and the report share. No rule is defined here."""
