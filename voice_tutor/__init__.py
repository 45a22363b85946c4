"""A voice-first English speaking trainer."""

import locale
import os
import sys
from contextlib import suppress

# ONNX Runtime and huggingface_hub read these variables once, at import, so set them first.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
# NumPy's BLAS threads busy-wait after each call, which competes with Whisper for CPU.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
if sys.platform == "win32":  # espeak needs a UTF-8 locale to open non-ASCII data paths
    with suppress(locale.Error):
        locale.setlocale(locale.LC_CTYPE, ".UTF-8")
