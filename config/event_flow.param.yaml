# The defaults of event_flow_node. Copy this file, change it, and pass it as params_file.
/**:
  ros__parameters:
    # A weight file, or 'default' for the shipped one.
    weights: default
    # 'auto' (CUDA if it is there), 'cpu', 'cuda' or 'cuda:N'.
    device: auto
    # A YAML file of ROS or Kalibr. Empty leaves it to camera_info.
    calibration: ''
    # Under load, fewer events get a flow, so that a slice is published about this soon. From 5 to 60000.
    max_latency_ms: 100.0
    # Reliability of the subscription. 'auto' matches the publisher. One of auto, reliable, best_effort.
    input_reliability: auto
    # A longer gap between packets is reported as a fault. From 0.05 to 3600.
    input_timeout_s: 1.0
