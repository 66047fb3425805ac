"""The kinds of term, one to a file, and the formula that asks for them."""
