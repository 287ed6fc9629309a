"""Results: their models, their files and what is computed from them."""
