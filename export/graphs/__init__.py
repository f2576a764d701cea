"""A model's layers → ONNX and TFLite files."""
