"""Text models and rules: understanding, grammar correction and guardrails."""
