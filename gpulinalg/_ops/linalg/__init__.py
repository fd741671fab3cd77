"""The linear algebra. Each operation chooses its path in the file that bears its name."""
