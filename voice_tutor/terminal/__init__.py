"""The terminal front end: audio devices, keyboard and views."""
