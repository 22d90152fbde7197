<?xml version="1.0"?>
<package format="3">
  <name>PACKAGE</name>
  <version>0.0.0</version>
  <description>A stand-in for gap's tests</description>
  <maintainer email="nobody@example.org">gap</maintainer>
  <license>Apache-2.0</license>
  <member_of_group>rosidl_interface_packages</member_of_group>
  <export><build_type>ament_cmake</build_type></export>
</package>
