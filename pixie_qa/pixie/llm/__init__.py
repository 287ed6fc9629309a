"""LLM traffic: seeing it, pricing it, recording it and replaying it."""
