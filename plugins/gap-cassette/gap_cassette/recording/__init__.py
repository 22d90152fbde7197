"""Recording a run's external calls."""
