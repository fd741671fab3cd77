"""Pure functions and tables, and the hooks that calls are watched through."""
