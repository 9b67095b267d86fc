# What autoware.launch.py sets. Every parameter of lidar_classify.param.yaml can be added to a copy of this file.
/**:
  ros__parameters:
    # Autoware's own lidar nodes warn after 100 ms, and report an error after 1 s.
    max_processing_ms: 100.0
    max_stall_s: 1.0
    # The tracker merges inputs that are at most 1 s apart.
    max_age_s: 0.5
