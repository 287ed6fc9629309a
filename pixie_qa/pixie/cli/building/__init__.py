"""This folder holds the commands that build tests."""
