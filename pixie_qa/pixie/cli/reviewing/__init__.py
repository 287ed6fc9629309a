"""This folder holds the commands that review stored results."""
