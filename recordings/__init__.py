"""The demo's synthetic learner."""
