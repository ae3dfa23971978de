"""C for a plug-in's compiler. The runtime's `_devices/gpu/` puts its schedule around it."""
