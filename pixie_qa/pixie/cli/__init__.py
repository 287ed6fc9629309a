"""This folder holds the `pixie` command, with its subcommands grouped as `pixie --help` lists them."""
