"""Recording a measurement from a rig, and exporting patterns for rigs that we do not drive."""
