"""Voice activity detection (VAD), segmentation and echo cancellation."""
