<mujoco>
  <compiler angle="radian"/>
  <worldbody>
    <site name="mount"/>
    <camera name="above" pos="1.05 0 0.8" xyaxes="0 1 0 -0.8 0 0.6" fovy="55"/>
    <body name="bench"><geom type="box" pos="0.3 0 -0.02" size="0.7 0.7 0.02" rgba="0.6 0.55 0.45 1"/></body>
    <body name="battery_a" pos="0.45 0.2 0.03"><freejoint/><geom type="cylinder" size="0.017 0.03" rgba="0.1 0.5 0.2 1"/></body>
    <body name="battery_b" pos="0.45 0.08 0.03"><freejoint/><geom type="cylinder" size="0.017 0.03" rgba="0.1 0.5 0.2 1"/></body>
    <body name="bracket" pos="0.6 0.15 0.005"><freejoint/>
      <geom type="box" size="0.035 0.02 0.005" rgba="0.7 0.7 0.75 1"/>
      <geom type="box" pos="0.03 0 0.025" size="0.005 0.02 0.02" rgba="0.7 0.7 0.75 1"/></body>
    <body name="tray" pos="0.52 -0.13 0.003"><freejoint/>
      <geom type="box" size="0.09 0.07 0.003" rgba="0.15 0.25 0.7 1"/>
      <geom type="box" pos="0.087 0 0.018" size="0.003 0.07 0.015" rgba="0.15 0.25 0.7 1"/>
      <geom type="box" pos="-0.087 0 0.018" size="0.003 0.07 0.015" rgba="0.15 0.25 0.7 1"/>
      <geom type="box" pos="0 0.067 0.018" size="0.09 0.003 0.015" rgba="0.15 0.25 0.7 1"/>
      <geom type="box" pos="0 -0.067 0.018" size="0.09 0.003 0.015" rgba="0.15 0.25 0.7 1"/></body>
    <body name="tester" pos="0.42 -0.36 0.025">
      <geom type="box" size="0.08 0.05 0.025" rgba="0.8 0.4 0.1 1"/>
      <body name="dial" pos="0.03 0 0.026"><joint name="dial" axis="0 0 1" range="0 2.5" frictionloss="0.02" damping="0.01" armature="0.001"/>
        <geom type="cylinder" pos="0 0 0.003" size="0.028 0.003" rgba="0.1 0.1 0.1 1"/>
        <geom type="box" pos="0 0 0.018" size="0.026 0.007 0.012" rgba="0.1 0.1 0.1 1"/></body></body>
  </worldbody>
</mujoco>
