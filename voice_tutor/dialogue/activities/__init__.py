"""Review, pronunciation drill and scene selection, each built as a scene."""
