"""`gap eval --lerobot`: successful episodes as a LeRobot dataset. PyAV and pyarrow load on first use."""
