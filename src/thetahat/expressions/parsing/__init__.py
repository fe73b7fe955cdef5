"""Parsers from formula text to SymPy expressions. They never execute the text."""
