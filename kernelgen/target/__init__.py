"""What a machine offers: instruction sets, profiles and the host."""
