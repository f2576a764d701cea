"""Quantisation, and the ONNX, TFLite and firmware builds, behind `edge-export`."""
