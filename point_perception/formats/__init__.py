"""Clouds in messages, files and bags, and results as messages and pictures. Nothing here needs a running ROS."""
