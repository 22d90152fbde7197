"""Teach the three cubes again, from model-labelled clicks: `python teach.py`."""

from pathlib import Path

from gap_catalogue.catalogue import Catalogue
from gap_catalogue.frames import look_round
from gap_catalogue.teaching import Click, marked_point, teach_item
from gap_robot_connector.sim.connector import SimConnector

CLICKS = {"blue cube": Click(0, 165, 88), "red cube": Click(0, 212, 105), "green cube": Click(0, 158, 126)}

if __name__ == "__main__":
    catalogue = Catalogue(Path(__file__).with_name("catalogue"), create=True)
    with SimConnector("stack", seed=0) as sim:
        first = sim.get_observation()["cameras"]
        for name, click in CLICKS.items():
            catalogue.save(name, teach_item(first + look_round(sim, marked_point(first, click)), [click]))
