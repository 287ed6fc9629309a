"""This folder holds the commands that run tests."""
