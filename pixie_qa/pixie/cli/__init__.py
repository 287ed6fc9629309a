"""The `pixie` command, a file for each subcommand."""
