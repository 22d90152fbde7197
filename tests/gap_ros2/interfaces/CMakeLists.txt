# Builds one of the packages beside this file, named by PACKAGE. They have only the fields that every ROS 2
# distribution has, so a test fails if gap sets any other.
cmake_minimum_required(VERSION 3.20)
project(${PACKAGE})
set(NEEDS builtin_interfaces geometry_msgs std_msgs trajectory_msgs)
foreach(name ament_cmake rosidl_default_generators ${NEEDS})
  find_package(${name} REQUIRED)
endforeach()
file(GLOB_RECURSE FILES RELATIVE ${CMAKE_SOURCE_DIR} *.msg *.action)
rosidl_generate_interfaces(${PACKAGE} ${FILES} DEPENDENCIES ${NEEDS})
ament_package()
