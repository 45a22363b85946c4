"""Runs the kiosk's inference on Ray Serve. The kiosk process itself never imports Ray."""
