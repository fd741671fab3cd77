"""gl.profile and gl.debug."""
