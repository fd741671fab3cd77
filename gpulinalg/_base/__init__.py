"""Types, layouts and thresholds that need no device, and the hooks for tracing calls."""
