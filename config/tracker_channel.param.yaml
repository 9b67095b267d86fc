# An input channel of autoware_multi_object_tracker for lidar_classify's objects.
/**:
  ros__parameters:
    input_channels:
      point_perception:
        # The objects are clusters, of which a lidar sees only the near side: only their class is trusted.
        associator_type: polar
        flags:
          can_spawn_new_tracker: true
          can_trust_existence_probability: false
          can_trust_extension: false
          can_trust_classification: true
          can_trust_orientation: false
        optional:
          name: point_perception
          short_name: Lpp
