"""All that runs a network: arrays in, arrays out."""

import os

# ONNX Runtime's own builds otherwise keep a device id and report their use to Microsoft. It reads this as it loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
