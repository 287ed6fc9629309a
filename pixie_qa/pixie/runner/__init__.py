"""Running datasets against an app."""
