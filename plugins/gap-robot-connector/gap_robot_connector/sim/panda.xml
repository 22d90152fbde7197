<!-- A Franka Panda: the published kinematics, joint ranges and torque limits, with simple solids for links. -->
<mujoco model="panda">
  <compiler angle="radian" autolimits="true"/>
  <default>
    <joint damping="1"/>
    <!-- The links touch the scene, but not one another. -->
    <geom type="capsule" contype="2" conaffinity="1" rgba="0.95 0.95 0.96 1"/>
    <default class="dark">
      <geom type="cylinder" rgba="0.2 0.21 0.23 1" contype="0" conaffinity="0" mass="0"/>
    </default>
    <default class="finger">
      <joint type="slide" armature="0.1" axis="0 1 0" range="0 0.04" solreflimit="0.005 1"/>
      <geom type="box" mass="0.03" condim="4" friction="1 0.01" solref="0.005 1" solimp="0.95 0.99 0.001"/>
    </default>
  </default>
  <worldbody>
    <body name="link0">
      <geom type="cylinder" fromto="-0.02 0 0 -0.02 0 0.03" size="0.1" rgba="0.2 0.21 0.23 1"/>
      <geom type="cylinder" fromto="0 0 0.03 0 0 0.14" size="0.072"/>
      <body name="link1" pos="0 0 0.333">
        <joint name="panda_joint1" armature="0.6" range="-2.8973 2.8973"/>
        <geom fromto="0 0 -0.17 0 0 -0.02" size="0.06" mass="4.97"/>
        <geom class="dark" fromto="0 0 -0.193 0 0 -0.18" size="0.066"/>
        <body name="link2" quat="1 -1 0 0">
          <joint name="panda_joint2" armature="0.6" range="-1.7628 1.7628"/>
          <geom fromto="0 0 -0.05 0 0 0.05" size="0.064" mass="0.65"/>
          <geom class="dark" fromto="0 0 -0.008 0 0 0.008" size="0.066"/>
          <body name="link3" pos="0 -0.316 0" quat="1 1 0 0">
            <joint name="panda_joint3" armature="0.45" range="-2.8973 2.8973"/>
            <geom fromto="0 0 -0.27 0 0 -0.08" size="0.056" mass="2.2"/>
            <geom fromto="0 0 -0.08 0.0825 0 0" size="0.054" mass="1"/>
            <geom class="dark" fromto="0 0 -0.13 0 0 -0.12" size="0.058"/>
            <body name="link4" pos="0.0825 0 0" quat="1 1 0 0">
              <joint name="panda_joint4" armature="0.45" range="-3.0718 -0.0698"/>
              <geom fromto="0 0 -0.045 0 0 0.045" size="0.057" mass="2"/>
              <geom fromto="0 0 0 -0.0825 0.08 0" size="0.052" mass="1.6"/>
              <geom class="dark" fromto="0 0 -0.007 0 0 0.007" size="0.059"/>
              <body name="link5" pos="-0.0825 0.384 0" quat="1 -1 0 0">
                <joint name="panda_joint5" armature="0.2" range="-2.8973 2.8973"/>
                <geom fromto="0 0 -0.3 0 0 -0.21" size="0.052" mass="0.6"/>
                <geom fromto="0 0.01 -0.21 0 0.06 0" size="0.04" mass="0.6"/>
                <geom class="dark" fromto="0 0 -0.265 0 0 -0.255" size="0.054"/>
                <body name="link6" quat="1 1 0 0">
                  <joint name="panda_joint6" armature="0.2" range="-0.0175 3.7525"/>
                  <geom fromto="0 0 -0.06 0 0 0.005" size="0.048" mass="1"/>
                  <geom fromto="0 0 0 0.088 0 0" size="0.042" mass="0.67"/>
                  <body name="link7" pos="0.088 0 0" quat="1 1 0 0">
                    <joint name="panda_joint7" armature="0.2" range="-2.8973 2.8973"/>
                    <geom fromto="0 0 -0.03 0 0 0.06" size="0.044" mass="0.74"/>
                    <geom class="dark" fromto="0 0 0.075 0 0 0.107" size="0.042"/>
                    <body name="hand" pos="0 0 0.107" euler="0 0 -0.785398163">
                      <geom fromto="0 -0.07 0.033 0 0.07 0.033" size="0.032" mass="0.73"/>
                      <geom class="dark" type="box" pos="0.045 0 0.025" size="0.014 0.04 0.012"/>
                      <site name="fingertips" pos="0 0 0.1034"/>
                      <camera name="wrist" pos="0.05 0 0.04" xyaxes="0 1 0 1 0 0" fovy="75"/>
                      <body name="left_finger" pos="0 0 0.0584">
                        <joint name="panda_finger_joint1" class="finger"/>
                        <geom class="finger" pos="0 0.013 0.018" size="0.01 0.009 0.018"/>
                        <geom class="finger" pos="0 0.006 0.0445" size="0.009 0.006 0.009" rgba="0.2 0.21 0.23 1"/>
                      </body>
                      <body name="right_finger" pos="0 0 0.0584" quat="0 0 0 1">
                        <joint name="panda_finger_joint2" class="finger"/>
                        <geom class="finger" pos="0 0.013 0.018" size="0.01 0.009 0.018"/>
                        <geom class="finger" pos="0 0.006 0.0445" size="0.009 0.006 0.009" rgba="0.2 0.21 0.23 1"/>
                      </body>
                    </body>
                  </body>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <tendon>
    <fixed name="fingers">
      <joint joint="panda_finger_joint1" coef="0.5"/>
      <joint joint="panda_finger_joint2" coef="0.5"/>
    </fixed>
  </tendon>
  <equality>
    <joint joint1="panda_finger_joint1" joint2="panda_finger_joint2" solref="0.005 1" solimp="0.95 0.99 0.001"/>
  </equality>
  <!-- Keep kv * timestep / armature under 2: past that, a servo that meets its force limit chatters for ever. -->
  <actuator>
    <position joint="panda_joint1" kp="4500" kv="450" forcerange="-87 87"/>
    <position joint="panda_joint2" kp="4500" kv="450" forcerange="-87 87"/>
    <position joint="panda_joint3" kp="3500" kv="350" forcerange="-87 87"/>
    <position joint="panda_joint4" kp="3500" kv="350" forcerange="-87 87"/>
    <position joint="panda_joint5" kp="2000" kv="120" forcerange="-12 12"/>
    <position joint="panda_joint6" kp="2000" kv="120" forcerange="-12 12"/>
    <position joint="panda_joint7" kp="2000" kv="120" forcerange="-12 12"/>
    <position name="gripper" tendon="fingers" kp="2000" kv="60" forcerange="-70 70"/>
  </actuator>
</mujoco>
