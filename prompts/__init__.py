"""What the tutor says and listens for outside any one scene."""
