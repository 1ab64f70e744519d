"""Finite elements on triangle meshes. The geometry is prepared on the host, and solved on any device."""
