"""`pixie test --watch`, which runs again whenever the project changes."""
