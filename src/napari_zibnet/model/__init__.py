"""Backbones, heads, model files and inference. Only `adapters`, `devices` and `networks` import torch on import."""
