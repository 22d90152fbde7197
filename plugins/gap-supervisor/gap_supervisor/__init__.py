"""Child processes that die with their parent, together with all that they started."""

from gap_supervisor.child import Child, parent_socket
from gap_supervisor.forks import close_in_forks
from gap_supervisor.watchdog import Watchdog

__all__ = ["Child", "Watchdog", "close_in_forks", "parent_socket"]
