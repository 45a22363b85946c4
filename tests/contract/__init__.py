"""Black-box tests of the released interface. README.md has the rules for this package."""
