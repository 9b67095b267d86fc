"""The rclpy wiring. No other part of the package imports rclpy."""
