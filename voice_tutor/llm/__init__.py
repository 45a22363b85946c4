"""The client for an optional OpenAI-compatible large language model (LLM)."""
