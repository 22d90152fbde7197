"""The parts of `RobotConnector`: its contact, gripper and `motion.*` tools."""
