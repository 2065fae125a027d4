"""What the quantization rules share. No rule is defined here."""
