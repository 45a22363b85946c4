"""Converts published safetensors checkpoints to int8 models, with numpy and without PyTorch.

Each module that models.toml names defines `convert_model(source, target)`.
"""
