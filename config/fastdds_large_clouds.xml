<?xml version="1.0" encoding="UTF-8"?>
<!--
  Fast DDS sends through 0.5 MB of shared memory, and drops best-effort clouds that overflow it. This gives it 64 MB.
  It is the publisher that needs it:

    FASTRTPS_DEFAULT_PROFILES_FILE=/path/to/this/file ros2 launch my_driver ...

  With ROS_LOCALHOST_ONLY=1, use fastdds_large_clouds_localhost.xml instead.
-->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_shared_memory</transport_id>
      <type>SHM</type>
      <segment_size>67108864</segment_size>
      <port_queue_capacity>2048</port_queue_capacity>
    </transport_descriptor>
    <!-- Discovery, and peers on other machines, still need UDP. -->
    <transport_descriptor>
      <transport_id>udp</transport_id>
      <type>UDPv4</type>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large_clouds" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_shared_memory</transport_id>
        <transport_id>udp</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
