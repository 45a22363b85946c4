"""The model store, the inference scheduler and ONNX export."""
