"""The outside implementations that the kit can check."""
