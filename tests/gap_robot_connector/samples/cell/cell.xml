<mujoco>
  <asset>
    <texture name="tiles" type="2d" builtin="checker" rgb1="0.8 0.8 0.8" rgb2="0.5 0.5 0.5" width="64" height="64"/>
    <material name="tiles" texture="tiles" texrepeat="8 8"/>
  </asset>
  <worldbody>
    <light pos="0.5 0 2" specular="0 0 0"/>
    <site name="mount"/>
    <camera name="above" pos="0.5 0 1" fovy="55"/>
    <body name="table"><geom type="box" pos="0.3 0 -0.02" size="0.6 0.6 0.02" material="tiles"/></body>
    <body name="bin" pos="0.45 0.3 0">
      <geom type="box" size="0.1 0.1 0.002" pos="0 0 0.002"/>
      <geom type="box" size="0.004 0.1 0.03" pos="0.1 0 0.03"/>
      <geom type="box" size="0.004 0.1 0.03" pos="-0.1 0 0.03"/>
      <geom type="box" size="0.1 0.004 0.03" pos="0 0.1 0.03"/>
      <geom type="box" size="0.1 0.004 0.03" pos="0 -0.1 0.03"/>
    </body>
    <body name="object_é" pos="0.5 -0.1 0.025" euler="0 0 30">
      <freejoint/>
      <geom type="box" size="0.02 0.02 0.025" rgba="0.1 0.3 0.9 1"/>
    </body>
  </worldbody>
</mujoco>
