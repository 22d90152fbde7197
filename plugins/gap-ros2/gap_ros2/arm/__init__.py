"""`--real ros2`: an arm behind ros2_control. It has been run against neither ros2_control itself nor hardware."""
