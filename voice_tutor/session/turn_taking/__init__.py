"""The turn-taking state machine, which decides who speaks. It uses no clock, task, model or I/O."""
