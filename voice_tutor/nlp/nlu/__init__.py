"""Natural language understanding (NLU): intents and slots."""
