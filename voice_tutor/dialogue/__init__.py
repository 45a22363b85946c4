"""The dialogue state machine and correction policy. Pure: no clock, file, thread or model."""
