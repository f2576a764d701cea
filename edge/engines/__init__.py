"""ONNX and TFLite in place of the native network, and the CRNN. They need NumPy."""
