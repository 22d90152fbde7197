"""The MuJoCo backend. Of its modules, `connector` and `description` import without MuJoCo."""
