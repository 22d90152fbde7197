"""What MuJoCo's reader leaves undone in a URDF model."""

from __future__ import annotations

import os
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

import mujoco  # type: ignore[import-untyped]

from gap_robot_connector.arm import Refused
from gap_robot_connector.sim.description import PACKAGE, package_folders

_STIFF_COUPLING = {"solref": (0.005, 1), "solimp": (0.99, 0.999, 0.001, 0.5, 2)}
_COMPILER = {
    "fusestatic": "false",
    "strippath": "false",
    "balanceinertia": "true",
    "boundmass": "0.001",
    "boundinertia": "1e-7",
}
"""Fixed links keep their names, and the inertias that many files leave out or get wrong are fixed."""


def read_urdf(path: Path) -> mujoco.MjSpec:
    try:
        robot = ElementTree.parse(path).getroot()
    except ElementTree.ParseError as error:
        raise Refused(f"{path} is not valid XML: {error}.") from error
    if any("xacro}" in each.tag for each in robot.iter()):
        raise Refused(f"{path} has xacro macros. Expand them first, with `xacro FILE > arm.urdf`.")
    # MuJoCo reads no COLLADA, which most drawn meshes are. The cameras see the collision shapes instead.
    for link in robot.findall("link"):
        for visual in link.findall("visual"):
            link.remove(visual)
    for mesh in robot.iterfind("link/collision/geometry/mesh"):
        mesh.set("filename", str(_mesh_file(mesh.get("filename", ""), path)))
    # Only later releases of MuJoCo read these, so they are taken out, and added below.
    mimics = [(joint, mimic) for joint in robot.findall("joint") for mimic in joint.findall("mimic")]
    for joint, mimic in mimics:
        joint.remove(mimic)
    for options in robot.findall("mujoco"):
        robot.remove(options)
    ElementTree.SubElement(ElementTree.SubElement(robot, "mujoco"), "compiler", _COMPILER)

    spec = mujoco.MjSpec.from_string(ElementTree.tostring(robot, "unicode"))
    for joint, mimic in mimics:
        if joint.get("type") == "fixed":
            continue
        if spec.joint(mimic.get("joint", "")) is None:
            raise Refused(
                f"In {path}, {joint.get('name')!r} mimics {mimic.get('joint')!r}, which is no moving joint."
            )
        coupling = spec.add_equality(
            type=mujoco.mjtEq.mjEQ_JOINT, name1=joint.get("name"), name2=mimic.get("joint"), **_STIFF_COUPLING
        )
        coupling.data[:5] = float(mimic.get("offset", 0)), float(mimic.get("multiplier", 1)), 0, 0, 0
    # URDF does not say which links overlap by design, so they touch the scene but not one another.
    for geom in spec.geoms:
        geom.contype, geom.conaffinity = 2, 1
        # With MuJoCo's default contact, fingers sink millimetres into a light object, and it turns between them.
        geom.solref, geom.solimp, geom.priority, geom.condim = (0.005, 1), (0.95, 0.99, 0.001, 0.5, 2), 1, 4
    return spec


def _mesh_file(name: str, urdf: Path) -> Path:
    """A ROS package is looked for among the folders that the URDF is in, their neighbours, and Python's packages."""
    folders: list[Path | str]
    if name.startswith(PACKAGE):
        package, _, inside = name.removeprefix(PACKAGE).partition("/")
        folders = [*(each / package for each in urdf.parents), *package_folders(package), *urdf.parents[:2]]
    else:
        folders, inside = [urdf.parent], name.removeprefix("file://")
    if PurePosixPath(inside).suffix.lower() not in (".stl", ".obj"):
        raise Refused(
            f"{urdf} has the collision mesh {name!r}, and MuJoCo reads only STL and OBJ. Convert it."
        )
    for folder in folders:
        if os.path.isfile(file := Path(folder, inside)):  # noqa: PTH113 - Path.is_file raises for a long name
            return file
    raise Refused(
        f"{urdf} has the mesh {name!r}, which is not there. Put its package's folder beside the file."
    )
