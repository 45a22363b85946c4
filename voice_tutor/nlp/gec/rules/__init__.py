"""Grammar rules, one module for each family of errors."""
