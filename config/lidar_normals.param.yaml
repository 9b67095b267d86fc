# The defaults of lidar_normals_node. Copy this file, change it, and pass it as params_file.
/**:
  ros__parameters:
    # A weight file, or 'default' for the shipped one.
    weights: default
    # 'auto' (CUDA if it is there), 'cpu', 'cuda' or 'cuda:N'.
    device: auto
    # Normals face 'X Y Z'. 'auto' is the origin, raised if it lies on the ground.
    viewpoint: auto
    # The most normals drawn. From 1 to 100000.
    marker_lines: 2000.0
    # Reliability of the subscription. 'auto' matches the publisher. One of auto, reliable, best_effort.
    input_reliability: auto
    # A longer gap between clouds is reported as a fault. From 0.05 to 3600.
    input_timeout_s: 1.0
    # A cloud that takes longer raises a warning. From 1 to 60000.
    max_processing_ms: 200.0
    # A cloud that is still being worked on after this long is reported as a fault. From 0.05 to 3600.
    max_stall_s: 10.0
    # Results this long after their cloud's stamp raise a warning. 0 turns that off. From 0 to 3600.
    max_age_s: 0.0
