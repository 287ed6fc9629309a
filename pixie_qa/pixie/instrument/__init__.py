"""What runs inside the app. Importing this package touches the standard library only."""
