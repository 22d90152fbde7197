"""Teach the cube and the cabinet again, from model-labelled marks: `python teach.py`."""

from pathlib import Path

import numpy as np

from gap_catalogue.catalogue import Catalogue
from gap_catalogue.frames import look_round
from gap_catalogue.teaching import Block, Click, Slides, marked_point, teach_item, teach_part
from gap_core.types import matrix_to_pose
from gap_manipulation.geometry import UP, frames, shifted, unit
from gap_robot_connector.sim.connector import SimConnector

CUBE, CABINET, BAR = Click(0, 90, 186), Click(0, 205, 58), (Click(1, 85, 48), Click(1, 85, 80))
PULLED_M = 0.16

if __name__ == "__main__":
    catalogue = Catalogue(Path(__file__).with_name("catalogue"), create=True)
    with SimConnector("stow", seed=1000) as sim:
        first = sim.get_observation()["cameras"]
        catalogue.save("red cube", teach_item(first + look_round(sim, marked_point(first, CUBE)), [CUBE]))

        # The drawer is taught open, so that its inside shows.
        far, near = (marked_point(first, each) for each in BAR)
        out = unit(np.cross(far - near, UP))
        grip = frames((far + near) / 2 - 0.008 * UP, out, -UP)
        sim.open_gripper(width_m=0.04)
        sim.go_to_pose(matrix_to_pose(grip), z_approach=0.1)
        sim.close_gripper()
        sim.move_compliantly(matrix_to_pose(pulled := shifted(grip, PULLED_M * out)), touch="anything")
        sim.open_gripper(width_m=0.04)
        sim.go_to_pose(matrix_to_pose(shifted(pulled, 0.25 * UP)), touch="anything")
        views = sim.get_observation()["cameras"]
        for middle in pulled[:3, 3] - 0.1 * out, marked_point(first, CABINET):
            views += look_round(sim, middle, distance_m=0.3, bearings_deg=(0, 180, 225, 270, 315))
    cabinet = teach_item(views, [CABINET])
    drawer = Block(x=(-0.134, 0.134), z=(0.097, 0.164))
    cabinet = teach_part(
        cabinet, "drawer", [drawer], direction=(0, 0, 1), moves=Slides((0, -1, 0), 0.17, PULLED_M)
    )
    cabinet = teach_part(cabinet, "handle", [Block(y=(-1, -0.16))], on="drawer")
    catalogue.save("cabinet", cabinet)
