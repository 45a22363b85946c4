"""Scene authoring tools: LLM scene generation and linting."""
